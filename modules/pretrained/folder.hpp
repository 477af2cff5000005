#pragma once

#include <string>
#include <vector>

#include "pretrained/names.hpp"

// The files of a model's folder.
namespace reel::nn::detail {

inline constexpr const char* config_file = "config.json";
inline constexpr const char* generation_file = "generation_config.json";
inline constexpr const char* weights_file = "model.safetensors";
inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";

/// What a folder's settings say.
struct ModelFolder {
  explicit ModelFolder(const std::string& folder);

  /// Absolute, as the working directory may change before an export copies from it.
  std::string path;
  Settings config;
  /// config.json again, if there is no generation_config.json.
  Settings generation;
  Architecture architecture;
  std::vector<StoredModule> modules;
  std::vector<Dim> end_tokens;
};

std::string file_in(const std::string& folder, const std::string& name);
/// Links are followed.
bool has_file(const std::string& folder, const std::string& name);
/// Throws if its `settings` file is a link, as writing would change a cache that others share.
void make_folder(const std::string& folder, const char* settings);

/// The paths of the model's safetensors files.
std::vector<std::string> weight_files(const std::string& folder);

/// Writes what goes with weights of this dtype: the settings and the tokenizer's files.
void write_companions(const ModelFolder& source, DType dtype, const std::string& folder);

}  // namespace reel::nn::detail
