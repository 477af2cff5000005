#include "pretrained/export.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "io/gguf.hpp"
#include "layers/checks.hpp"
#include "reel/io.hpp"
#include "text/files/side_files.hpp"
#include "text/files/tokenizer_files.hpp"

namespace reel::nn::detail {
namespace {

using Names = std::vector<std::string>;
using Files = std::map<std::string, std::string>;

/// In the weights' metadata, this lists the small files that were written with them.
constexpr const char* companions_key = "companions";

Names names_of(const Files& files) {
  Names names;
  for (const auto& file : files) names.push_back(file.first);
  return names;
}

/// The settings in a file, which are empty if it is absent or is something else.
Settings settings_if_any(const std::string& folder, const std::string& name) {
  try {
    return Settings::read(file_in(folder, name));
  } catch (const Error&) {
    return Settings::of(nlohmann::json::object(), name);
  }
}

/// The files that say how images or sound become a model's input.
Names processor_names() { return {"preprocessor_config.json", "processor_config.json"}; }

/// The names that a tokenizer's files may have in this folder.
Names tokenizer_names(const std::string& folder) {
  Names names{"tokenizer.json",
              "tokenizer_config.json",
              "special_tokens_map.json",
              "added_tokens.json",
              "vocab.json",
              "merges.txt",
              "tokenizer.model",
              "vocab.txt",
              "spiece.model",
              "sentencepiece.bpe.model",
              "tekken.json",
              "normalizer.json",
              "chat_template.jinja",
              "chat_template.json"};
  const std::string more = "additional_chat_templates";
  for (const std::string& name : reel::detail::names_in(file_in(folder, more))) {
    if (name.ends_with(".jinja")) names.push_back(file_in(more, name));
  }
  return names;
}

/// The tokenizer's files that must go with the old weights in this folder. If reel saved those, and
/// from the same model, then any that it did not write with them are the user's, and still fit.
Names old_tokenizer_names(const std::string& folder, const char* weights_name, bool is_same_model) {
  Names names = tokenizer_names(folder);
  if (!is_same_model) return names;
  Metadata metadata;
  try {
    metadata = read_header(reel::detail::InputFile(file_in(folder, weights_name))).metadata;
  } catch (const Error&) {
    // Shards, pickles and damaged files are not of reel's writing.
  }
  if (!metadata.contains(reel::detail::checksum_key)) return names;
  const auto written = nlohmann::json::parse(metadata[companions_key], nullptr, false);
  std::erase_if(names, [&](const std::string& name) {
    return std::find(written.begin(), written.end(), nlohmann::json(name)) == written.end();
  });
  return names;
}

/// Whether `Tokenizer::save` gives these contents for the tokenizer in this folder.
bool is_saved_tokenizer(const std::string& contents, const std::string& folder) {
  try {
    return contents == tokenizer_json(load_pipeline(folder, reel::detail::apply_side_files));
  } catch (const Error&) {
    return false;
  }
}

/// The Python files that the auto_map of these settings names, as "file.Class".
Names code_names(const std::string& folder, const char* settings_name) {
  const Settings settings = settings_if_any(folder, settings_name);
  Names names;
  // Iterating over a lone value visits it, and over null nothing.
  for (const nlohmann::json& classes : settings.at("auto_map")) {
    for (const nlohmann::json& path : classes) {
      const std::string text = path.is_string() ? path.get<std::string>() : "";
      const std::size_t dot = text.rfind('.');
      if (dot != std::string::npos && is_plain_name(text))
        names.push_back(text.substr(0, dot) + ".py");
    }
  }
  return names;
}

void read_into(Files& files, const std::string& folder, const Names& names) {
  for (const std::string& name : names) {
    if (folder_has(folder, name)) files[name] = file_bytes(file_in(folder, name));
  }
}

/// The names that the weights of the model in this folder may have, with their indexes.
Names weight_names(const std::string& folder, const Settings& config) {
  Names names{weights_file, index_file, pickle_file, pickle_index_file};
  const auto add = [&](const nlohmann::json& value) {
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    const bool is_weights = name.ends_with(".safetensors") || name.ends_with(".bin") ||
                            name.ends_with(".safetensors.index.json");
    if (is_weights && is_plain_name(name)) names.push_back(name);
  };
  add(config.at("transformers_weights"));
  for (const std::string& name : Names(names)) {
    if (!name.ends_with(".json")) continue;
    const Settings index = settings_if_any(folder, name);
    for (const nlohmann::json& shard : index.at("weight_map")) add(shard);
  }
  for (const std::string& name : reel::detail::names_in(folder)) {
    if (is_shard_name(name)) names.push_back(name);
  }
  return names;
}

bool differs_only_in_dtype(nlohmann::json a, nlohmann::json b) {
  for (const char* key : {"dtype", "torch_dtype"}) a[key] = b[key] = nullptr;
  return a == b;
}

/// The files of a tokenizer that has none to copy, with the source's chat templates.
Files files_of(const Tokenizer& tokenizer, const ModelFolders& source) {
  const auto& pipeline = reel::detail::TokenizerAccess::pipeline(tokenizer);
  Files files{{"tokenizer.json", tokenizer_json(pipeline)},
              {"tokenizer_config.json", tokenizer_config_json(pipeline)}};
  for (const auto& [name, text] : chat_templates_in(source)) {
    files[reel::detail::chat_template_file(name)] = text;
  }
  return files;
}

/// The tokenizer's files and chat templates, with the adapter's in place of the model's.
Files tokenizer_files(const ModelFolders& source) {
  if (source.model.empty()) return {};
  require(reel::detail::is_gguf_file(source.model) || folder_has(source.model, config_file),
          "'{}' is gone, so its tokenizer cannot be copied", source.model);
  std::error_code error;
  require(source.adapter.empty() || std::filesystem::is_directory(source.adapter, error),
          "'{}' is gone, so its tokenizer cannot be copied", source.adapter);
  Files files;
  for (const std::string& folder : {tokenizer_folder(source), source.adapter}) {
    if (folder.empty()) continue;
    if (reel::detail::is_gguf_file(folder)) {
      if (Tokenizer::exists(folder)) files = files_of(Tokenizer::load(folder), {folder, ""});
      continue;
    }
    read_into(files, folder, tokenizer_names(folder));
    read_into(files, folder, code_names(folder, "tokenizer_config.json"));
  }
  return files;
}

}  // namespace

reel::detail::ChatTemplates chat_templates_in(const ModelFolders& source) {
  for (const std::string& place : {source.adapter, source.model}) {
    std::error_code error;
    if (!std::filesystem::is_directory(place, error) && !reel::detail::is_gguf_file(place))
      continue;
    if (auto found = reel::detail::read_chat_templates(place); !found.empty()) return found;
  }
  return {};
}

bool has_tokenizer_files(const std::string& folder) {
  const Names names = tokenizer_names(folder);
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return folder_has(folder, name); });
}

const char* torch_name(DType dtype) {
  for (const auto& [known, name] : {std::pair(DType::f32, "float32"),
                                    {DType::f64, "float64"},
                                    {DType::bf16, "bfloat16"},
                                    {DType::f16, "float16"}}) {
    if (known == dtype) return name;
  }
  return nullptr;
}

std::string exported_config(const Settings& source, DType dtype) {
  nlohmann::json config = source.json();
  config.erase("transformers_weights");
  // transformers 4 reads the older key.
  config["dtype"] = config["torch_dtype"] = torch_name(dtype);
  return config.dump(2) + "\n";
}

Export::Export(const std::string& folder, ModelFolders source, const char* weights_name,
               const char* settings_name)
    : folder_(folder),
      source_(std::move(source)),
      weights_name_(weights_name),
      settings_name_(settings_name) {
  std::error_code error;
  require(!std::filesystem::is_symlink(file_in(folder, settings_name), error),
          "'{}' is a link, as in the hub's cache; save into a folder of your own",
          file_in(folder, settings_name));
  require(
      !std::filesystem::is_directory(folder, error) || reel::detail::snapshot_of(folder) == folder,
      "'{}' is in the hub's cache; save into a folder of your own", folder);
  // This first finishes a save that was killed, so that the folder can be judged.
  update_ = std::make_unique<reel::detail::FolderUpdate>(folder);
}

Export Export::of_model(const std::string& folder, const ModelFolders& source,
                        const ModelSpec& spec, const std::optional<Tokenizer>& tokenizer) {
  Export plan(folder, source, weights_file, config_file);
  require(!folder_has(folder, adapter_config_file),
          "'{}' holds an adapter, which transformers would add to the model; use another folder",
          folder);
  plan.files_ = tokenizer ? files_of(*tokenizer, source) : tokenizer_files(source);
  const bool has_source = !source.model.empty();
  if (has_source && !reel::detail::is_gguf_file(source.model)) {
    read_into(plan.files_, source.model, {generation_file});
    read_into(plan.files_, source.model, processor_names());
    read_into(plan.files_, source.model, code_names(source.model, config_file));
  }
  const Settings old = settings_if_any(folder, config_file);
  const bool is_same_model = differs_only_in_dtype(old.json(), spec.config.json());
  if (old.has("model_type") && holds_model(folder)) {
    plan.displace({config_file, generation_file});
    plan.displace(processor_names());
    plan.displace(weight_names(folder, old));
    plan.displace(old_tokenizer_names(folder, weights_file, is_same_model && !tokenizer));
    if (!is_same_model || spec.architecture.head) plan.displace(sentence_file_names(folder));
    // These give way only to a new file of the same name. A Python file that stays does no harm.
    for (Names names : {tokenizer_names(folder), code_names(folder, config_file),
                        code_names(folder, "tokenizer_config.json")}) {
      std::erase_if(names, [&](const std::string& name) { return !plan.files_.contains(name); });
      plan.displace(names);
    }
  } else {
    // A save by reel 1.0 that failed left the config without weights.
    if (is_same_model) plan.displace({config_file});
    // A stray file of these names would be read as the new model's.
    plan.require_free({config_file, weights_file, generation_file});
    if (tokenizer || (has_source && Tokenizer::exists(tokenizer_folder(source))))
      plan.require_free(tokenizer_names(folder));
  }
  plan.add_own_files(spec);
  plan.require_free(names_of(plan.files_));
  return plan;
}

Export Export::of_adapter(const std::string& folder, const ModelFolders& source,
                          const ModelSpec& spec) {
  Export plan(folder, source, adapter_weights_file, adapter_config_file);
  bool needs_tokenizer = !source.adapter.empty() || !spec.architecture.files.empty();
  const Settings old = settings_if_any(folder, adapter_config_file);
  if (old.has("peft_type")) {
    // Beside a model, the tokenizer is that model's.
    if (!holds_model(folder)) {
      const bool is_same_model = old.at("base_model_name_or_path") == source.model;
      plan.displace(old_tokenizer_names(folder, adapter_weights_file, is_same_model));
      plan.displace(sentence_file_names(folder));
      if (!spec.architecture.reads_text) plan.displace({generation_file});
    }
    needs_tokenizer = needs_tokenizer || !plan.displaced_.empty();
    plan.displace({adapter_config_file, adapter_weights_file, adapter_pickle_file});
  }
  plan.require_free({adapter_config_file, adapter_weights_file});
  if (needs_tokenizer) plan.files_ = tokenizer_files(source);
  plan.add_own_files(spec);
  plan.require_free(names_of(plan.files_));
  return plan;
}

void Export::add_own_files(const ModelSpec& spec) {
  const Architecture& architecture = spec.architecture;
  for (const auto& [name, contents] : architecture.files) files_[name] = contents;
  // A stray list of modules would be read as the new model's.
  if (architecture.head) require_free({modules_file});
  for (const auto& entry : architecture.subfolders)
    require_free({file_in(entry.first, weights_file)});
}

void Export::displace(const Names& names) {
  for (const std::string& name : names) {
    std::error_code absent;
    if (!std::filesystem::exists(std::filesystem::symlink_status(file_in(folder_, name), absent)))
      continue;
    if (displaced_.insert(name).second) update_->remove(name);
  }
}

void Export::require_free(const Names& names) const {
  for (const std::string& name : names) {
    if (displaced_.contains(name) || !folder_has(folder_, name)) continue;
    const std::string path = file_in(folder_, name);
    const bool is_same = (files_.contains(name) && files_.at(name) == file_bytes(path)) ||
                         (name == "tokenizer.json" &&
                          is_saved_tokenizer(file_bytes(path), tokenizer_folder(source_)));
    require(is_same,
            "'{}' is in the way, and is no part of an earlier save; move it, or use another folder",
            path);
  }
}

void Export::commit(const NamedTensors& weights, const std::string& settings, Metadata metadata) {
  // One that stays is the same already.
  std::erase_if(files_, [&](const auto& file) {
    return !displaced_.contains(file.first) && folder_has(folder_, file.first);
  });
  metadata["format"] = "pt";
  std::map<std::string, NamedTensors> by_file;
  for (const NamedTensor& entry : weights) {
    const std::size_t start = entry.name.find('/') + 1;
    const std::string file =
        start == 0 ? weights_name_ : entry.name.substr(0, start) + weights_file;
    by_file[file].add({entry.name.substr(start), entry.tensor});
  }
  if (!files_.empty()) {
    metadata[companions_key] = nlohmann::json(names_of(files_))
                                   .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  for (const auto& [name, tensors] : by_file)
    save(tensors, update_->stage(name), {.metadata = metadata});
  for (const auto& [name, contents] : files_) write_file(update_->stage(name), contents);
  write_file(update_->stage(settings_name_), settings);
  update_->commit();
}

}  // namespace reel::nn::detail
