#include "pretrained/folder.hpp"

#include <filesystem>
#include <set>

#include "io/folders.hpp"
#include "io/gguf.hpp"
#include "layers/checks.hpp"

namespace reel::nn::detail {
namespace {

namespace fs = std::filesystem;

/// A config may name its weights' file, or their index.
constexpr const char* weights_key = "transformers_weights";

std::string base_of(const std::string& adapter_folder, const PretrainedOptions& options) {
  const Settings config = Settings::read(file_in(adapter_folder, adapter_config_file));
  const std::string name = config.text("base_model_name_or_path");
  std::error_code error;
  if (fs::is_directory(name, error) || reel::detail::is_gguf_file(name))
    return absolute_folder(name);
  require(options.find_base && !name.empty(),
          "'{}' holds an adapter and no model, and its base model '{}' is not a folder here; "
          "load that model with this adapter",
          adapter_folder, name);
  return absolute_folder(options.find_base(name, config.text("revision")));
}

std::vector<std::string> shard_files(const std::string& folder, const std::string& index_name) {
  const Settings index = Settings::read(file_in(folder, index_name));
  index.require_keys({"weight_map"});
  const Settings shard_of = index.object("weight_map");
  std::set<std::string> paths;
  for (const std::string& tensor : shard_of.keys()) {
    // The name is checked and not where it leads, as the files of the hub's cache are all links.
    const std::string shard = shard_of.text(tensor);
    shard_of.expect(is_plain_name(shard), tensor, "and a shard must be named without a folder");
    if (!paths.insert(file_in(folder, shard)).second) continue;
    shard_of.expect(folder_has(folder, shard), tensor, "and the folder has no such file");
  }
  return {paths.begin(), paths.end()};
}

}  // namespace

std::string file_in(const std::string& folder, const std::string& name) {
  return fs::path(folder) / name;
}

bool folder_has(const std::string& folder, const std::string& name) {
  std::error_code error;
  return !fs::is_regular_file(folder, error) && reel::detail::has_file(file_in(folder, name));
}

bool is_plain_name(const std::string& name) {
  return name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos;
}

bool is_shard_name(const std::string& name) {
  std::string pattern = name;
  std::erase_if(pattern, [](char letter) { return letter >= '0' && letter <= '9'; });
  return pattern == "model--of-.safetensors";
}

bool is_model_file(const std::string& path) {
  const std::string name = fs::path(path).filename();
  return is_shard_name(name) || name == config_file || name == weights_file || name == index_file ||
         name == adapter_config_file || name == adapter_weights_file;
}

std::string file_bytes(const std::string& path) {
  const reel::detail::InputFile file(path);
  return file.read(0, file.size());
}

std::string absolute_folder(const std::string& folder) {
  std::error_code error;
  if (reel::detail::is_gguf_file(folder)) return fs::absolute(folder, error).lexically_normal();
  if (fs::is_regular_file(folder, error)) {
    require(is_model_file(folder), "'{}' is not a folder, nor a model's {} or {}, nor GGUF", folder,
            config_file, weights_file);
    // The file may be a link into the hub's blobs, which is not followed.
    return absolute_folder(fs::absolute(folder, error).parent_path());
  }
  require(fs::is_directory(folder, error),
          "'{}' is not a folder; download the model first, and give the path of its folder",
          folder);
  const fs::path path = fs::canonical(reel::detail::snapshot_of(folder), error);
  require(!error, "cannot read '{}': {}", folder, error.message());
  return path;
}

ModelFolders locate(const std::string& folder, const PretrainedOptions& options) {
  ModelFolders folders{absolute_folder(folder), ""};
  if (folder_has(folders.model, adapter_config_file)) {
    require(options.adapter.empty(), "'{}' holds an adapter already, so '{}' cannot be added",
            folder, options.adapter);
    folders.adapter = folders.model;
    // Some fine-tuning tools put the base model's config.json beside the adapter.
    if (!holds_model(folders.model)) folders.model = base_of(folders.adapter, options);
  } else if (!options.adapter.empty()) {
    folders.adapter = absolute_folder(options.adapter);
  }
  return folders;
}

// Trainer puts each checkpoint in a subfolder, and PEFT each adapter with a name.
void require_config(const std::string& folder) {
  if (folder_has(folder, config_file)) return;
  std::set<std::string> usable;
  for (const std::string& name : reel::detail::names_in(folder)) {
    for (const char* settings : {config_file, adapter_config_file}) {
      std::error_code absent;
      if (fs::exists(fs::path(folder) / name / settings, absent)) usable.insert(name);
    }
    require(!name.ends_with(".gguf"), "'{}' has no {}; give the file itself, such as '{}'", folder,
            config_file, file_in(folder, name));
  }
  require(!usable.empty(), "'{}' has no {}", folder, config_file);
  refuse("'{}' has no {}; give one of its subfolders, such as '{}'", folder, config_file,
         *usable.begin());
}

bool holds_model(const std::string& folder) {
  if (!folder_has(folder, config_file)) return false;
  for (const char* name : {weights_file, index_file, pickle_file, pickle_index_file}) {
    if (folder_has(folder, name)) return true;
  }
  return file_bytes(file_in(folder, config_file)).find(weights_key) != std::string::npos;
}

std::vector<std::string> weight_files(const std::string& folder, const Settings& config) {
  if (config.has(weights_key)) {
    const std::string name = config.text(weights_key);
    const bool is_index = name.ends_with(".safetensors.index.json");
    config.expect(is_plain_name(name) && (is_index || name.ends_with(".safetensors")), weights_key,
                  "which is neither a safetensors file in the folder nor an index of them");
    return is_index ? shard_files(folder, name) : std::vector{file_in(folder, name)};
  }
  if (folder_has(folder, weights_file)) return {file_in(folder, weights_file)};
  if (folder_has(folder, index_file)) return shard_files(folder, index_file);
  const bool is_pickled = folder_has(folder, pickle_file) || folder_has(folder, pickle_index_file);
  refuse("'{}' has neither {} nor {}{}", folder, weights_file, index_file,
         is_pickled ? "; convert pytorch_model.bin with save_pretrained" : "");
}

std::string tokenizer_folder(const ModelFolders& folders) {
  const bool is_adapters = !folders.adapter.empty() && Tokenizer::exists(folders.adapter);
  return is_adapters ? folders.adapter : folders.model;
}

}  // namespace reel::nn::detail
