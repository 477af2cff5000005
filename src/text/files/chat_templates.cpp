#include "text/files/chat_templates.hpp"

#include "core/require.hpp"
#include "io/folders.hpp"
#include "io/gguf.hpp"
#include "io/json.hpp"
#include "reel/io.hpp"

namespace reel::detail {
namespace {

constexpr const char* more_templates = "additional_chat_templates";

ChatTemplates templates_in_gguf(const std::string& path) {
  const GgufHeader file{InputFile(path)};
  const std::string usual = chat_template_key("default");
  ChatTemplates found;
  for (const std::string& key : file.settings().keys()) {
    if (key == usual) found["default"] = file.settings().text(key);
    // The name may become a file's.
    if (!key.starts_with(usual + ".") || key.find('/') != std::string::npos) continue;
    found[key.substr(usual.size() + 1)] = file.settings().text(key);
  }
  return found;
}

}  // namespace

ChatTemplates read_chat_templates(const std::string& path) {
  if (is_gguf_file(path)) return templates_in_gguf(path);
  const std::filesystem::path folder = snapshot_of(path);
  ChatTemplates found;
  std::vector<std::string> names{"default"};
  for (const std::filesystem::path file : names_in(folder / more_templates)) {
    if (file.extension() == ".jinja") names.push_back(file.stem());
  }
  for (const std::string& name : names) {
    const std::string file = folder / chat_template_file(name);
    if (has_file(file)) found[name] = read_text_within(file, largest_json_bytes);
  }
  for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
    if (!found.empty() || !has_file(folder / name)) continue;
    const Settings config = Settings::of(read_python_json(folder / name), folder / name);
    if (config.is_text("chat_template")) return {{"default", config.text("chat_template")}};
    for (const Settings& entry : config.objects("chat_template")) {
      found[entry.text("name")] = entry.text("template");
    }
  }
  return found;
}

std::string chat_template_key(const std::string& name) {
  return name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name;
}

std::string chat_template_file(const std::string& name) {
  return name == "default" ? "chat_template.jinja"
                           : fmt::format("{}/{}.jinja", more_templates, name);
}

}  // namespace reel::detail
