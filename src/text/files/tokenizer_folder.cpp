#include "text/files/tokenizer_folder.hpp"

#include <array>

#include "core/require.hpp"
#include "io/folders.hpp"
#include "io/json.hpp"

namespace reel::detail {
namespace {

constexpr std::string_view end_of_text = "<|endoftext|>";

constexpr std::array<TokenizerClass, 6> tokenizer_classes{{
    {"GPT2Tokenizer", " gpt2 ", TokenizerRecipe::gpt2, false, end_of_text, end_of_text,
     end_of_text},
    {"Qwen2Tokenizer", " qwen2 qwen3 ", TokenizerRecipe::qwen2, false, "", end_of_text, end_of_text,
     end_of_text},
    {"LlamaTokenizer", " llama mistral phi3 ", TokenizerRecipe::llama, true, "<s>", "</s>",
     "<unk>"},
    {"CodeLlamaTokenizer", "", TokenizerRecipe::llama, true, "<s>", "</s>", "<unk>"},
    {"GemmaTokenizer", " gemma gemma2 gemma3 gemma3_text ", TokenizerRecipe::gemma, true, "<bos>",
     "<eos>", "<unk>", "<pad>"},
    {"GPTNeoXTokenizer", " gpt_neox ", TokenizerRecipe::none, true, end_of_text, end_of_text,
     end_of_text},
}};

/// Beside a tokenizer.json, a config.json may be any program's own, and need not be an object.
Settings model_config(const TokenizerFolder& folder) {
  const std::string path = folder.file("config.json");
  if (!folder.has("config.json") || !folder.has("tokenizer.json")) {
    return folder.settings("config.json");
  }
  const std::string text = read_json_text(path);
  try {
    return Settings::of(parse_json(text, path), path);
  } catch (const Error&) {
    return Settings::of(Json::object(), path);
  }
}

TokenizerClass class_of(const TokenizerFolder& folder) {
  if (folder.class_key.empty()) {
    const bool is_gpt2 = !folder.has("tokenizer.json") && folder.has("vocab.json");
    return is_gpt2 ? tokenizer_classes[0] : TokenizerClass{.name = "", .overrides_template = true};
  }
  const std::string name = folder.class_source.text(folder.class_key);
  for (const TokenizerClass& row : tokenizer_classes) {
    const bool matches = folder.class_key == "model_type"
                             ? row.model_types.find(" " + name + " ") != std::string_view::npos
                             : name == row.name || name == std::string(row.name) + "Fast";
    if (matches) return row;
  }
  return {.name = ""};
}

}  // namespace

TokenizerFolder::TokenizerFolder(const std::string& folder)
    : path(snapshot_of(folder)),
      config(settings("tokenizer_config.json")),
      class_source(config.text("tokenizer_class").empty() ? model_config(*this) : config),
      class_key(class_source.is_text("tokenizer_class") ? "tokenizer_class"
                : class_source.is_text("model_type")    ? "model_type"
                                                        : ""),
      kind(class_of(*this)) {}

std::string TokenizerFolder::file(const char* name) const {
  return std::filesystem::path(path) / name;
}

bool TokenizerFolder::has(const char* name) const { return has_file(file(name)); }

Settings TokenizerFolder::settings(const char* name) const {
  return Settings::of(has(name) ? read_python_json(file(name)) : Json::object(), file(name));
}

void TokenizerFolder::refuse_class(const char* name, std::string_view classes) const {
  require(!class_key.empty(), "'{}' needs a tokenizer_config.json that names its tokenizer_class",
          file(name));
  class_source.unsupported(class_key,
                           fmt::format("{} for a {} with no tokenizer.json", classes, name));
}

}  // namespace reel::detail
