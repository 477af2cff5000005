#include "pretrained/folder.hpp"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "layers/checks.hpp"
#include "reel/io.hpp"

namespace reel::nn::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* index_file = "model.safetensors.index.json";

std::string model_path(const std::string& folder) {
  std::error_code error;
  require(fs::is_directory(folder, error),
          "'{}' is not a folder; download the model first, and give the path of its folder",
          folder);
  require(has_file(folder, config_file) || !has_file(folder, adapter_config_file),
          "'{}' holds an adapter and no model; load its base model, and then the adapter", folder);
  require(has_file(folder, config_file), "'{}' has no {}", folder, config_file);
  const fs::path path = fs::canonical(folder, error);
  require(!error, "cannot read '{}': {}", folder, error.message());
  return path;
}

bool is_plain_name(const std::string& name) {
  return name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos;
}

std::string bytes_of(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  require(!error && bytes.view().size() == size, "cannot read '{}'", path);
  return std::move(bytes).str();
}

}  // namespace

ModelFolder::ModelFolder(const std::string& folder)
    : path(model_path(folder)),
      config(Settings::read(file_in(folder, config_file))),
      generation(has_file(folder, generation_file)
                     ? Settings::read(file_in(folder, generation_file))
                     : config),
      architecture(architecture_of(config)),
      modules(stored_modules(architecture)),
      end_tokens((generation.has("eos_token_id") ? generation : config).ids("eos_token_id")) {
  // A model with a small vocabulary may keep its class's default, which it can never produce.
  std::erase_if(end_tokens, [&](Dim token) { return token >= architecture.options.vocab; });
}

std::string file_in(const std::string& folder, const std::string& name) {
  return fs::path(folder) / name;
}

bool has_file(const std::string& folder, const std::string& name) {
  std::error_code absent;
  return fs::is_regular_file(file_in(folder, name), absent);
}

void make_folder(const std::string& folder, const char* settings) {
  std::error_code error;
  require(!fs::is_symlink(file_in(folder, settings), error),
          "'{}' is a link, as in the hub's cache; save into a folder of your own",
          file_in(folder, settings));
  fs::create_directories(folder, error);
  require(!error, "cannot make the folder '{}': {}", folder, error.message());
}

std::vector<std::string> weight_files(const std::string& folder) {
  if (has_file(folder, weights_file)) return {file_in(folder, weights_file)};
  const bool is_pickled =
      has_file(folder, "pytorch_model.bin") || has_file(folder, "pytorch_model.bin.index.json");
  require(has_file(folder, index_file), "'{}' has neither {} nor {}{}", folder, weights_file,
          index_file, is_pickled ? "; convert pytorch_model.bin with save_pretrained" : "");
  const Settings index = Settings::read(file_in(folder, index_file));
  index.require_keys({"weight_map"});
  const Settings shard_of = index.object("weight_map");
  std::set<std::string> paths;
  for (const std::string& tensor : shard_of.keys()) {
    // The name is checked and not where it leads, as the files of the hub's cache are all links.
    const std::string shard = shard_of.text(tensor);
    shard_of.expect(is_plain_name(shard), tensor, "and a shard must be named without a folder");
    if (!paths.insert(file_in(folder, shard)).second) continue;
    shard_of.expect(has_file(folder, shard), tensor, "and the folder has no such file");
  }
  return {paths.begin(), paths.end()};
}

void write_companions(const ModelFolder& source, DType dtype, const std::string& folder) {
  require(has_file(source.path, config_file), "'{}' is gone, so its tokenizer cannot be copied",
          source.path);
  for (const char* name : {generation_file, "tokenizer.json", "tokenizer_config.json",
                           "special_tokens_map.json", "added_tokens.json", "vocab.json",
                           "merges.txt", "tokenizer.model", "chat_template.jinja"}) {
    if (!has_file(source.path, name)) continue;
    write_file(file_in(folder, name), bytes_of(file_in(source.path, name)));
  }
  nlohmann::json config = source.config.json();
  const char* name = dtype == DType::bf16  ? "bfloat16"
                     : dtype == DType::f32 ? "float32"
                                           : "float64";
  // transformers 4 reads the older key.
  config["dtype"] = config["torch_dtype"] = name;
  write_file(file_in(folder, config_file), config.dump(2) + "\n");
}

}  // namespace reel::nn::detail
