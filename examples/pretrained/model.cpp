#include "model.hpp"

#include <filesystem>

#include "common/json.hpp"

namespace example {

std::string base_folder(const std::string& folder) {
  namespace fs = std::filesystem;
  const std::string settings = folder + "/adapter_config.json";
  if (fs::exists(folder + "/config.json") || !fs::is_regular_file(settings)) return folder;
  const auto json = read_json(settings);
  const auto base = json.find("base_model_name_or_path");
  if (base == json.end() || !base->is_string() || !fs::is_directory(base->get<std::string>())) {
    refuse(
        "{} holds an adapter whose base model is not a folder here; give that model as --model "
        "and this folder as --adapter",
        folder);
  }
  return base->get<std::string>();
}

Model open_model(const ModelFlags& flags, nn::PretrainedOptions options) {
  const std::string base = base_folder(flags.folder);
  const bool has_adapter = std::filesystem::exists(flags.folder + "/adapter_config.json");
  if (has_adapter && !flags.adapter.empty()) {
    refuse("{} holds an adapter already, so --adapter cannot add another", flags.folder);
  }
  if (flags.weights == "bf16") options.dtype = reel::DType::bf16;
  if (flags.weights == "f64") options.dtype = reel::DType::f64;
  Model model{nn::Pretrained::load(base, options), reel::Tokenizer::load(base)};
  if (!flags.adapter.empty() || has_adapter) {
    model.lora =
        model.pretrained.load_adapter(flags.adapter.empty() ? flags.folder : flags.adapter);
  }
  return model;
}

}  // namespace example
