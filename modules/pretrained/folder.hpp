#pragma once

#include <string>
#include <vector>

#include "pretrained/family.hpp"
#include "reel/nn/pretrained.hpp"

// Which files of which folders make up a model.
namespace reel::nn::detail {

inline constexpr const char* config_file = "config.json";
inline constexpr const char* generation_file = "generation_config.json";
inline constexpr const char* weights_file = "model.safetensors";
inline constexpr const char* index_file = "model.safetensors.index.json";
inline constexpr const char* pickle_file = "pytorch_model.bin";
inline constexpr const char* pickle_index_file = "pytorch_model.bin.index.json";
inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";
inline constexpr const char* adapter_pickle_file = "adapter_model.bin";

std::string file_in(const std::string& folder, const std::string& name);
/// Links are followed, and a dangling one is an error. A GGUF file, as a folder, has nothing.
bool folder_has(const std::string& folder, const std::string& name);
/// Whether the name has no folder in it.
bool is_plain_name(const std::string& name);
/// Whether the name is like model-00001-of-00003.safetensors.
bool is_shard_name(const std::string& name);
/// Whether the path ends in one of the names above, and so can stand for its folder.
bool is_model_file(const std::string& path);
std::string file_bytes(const std::string& path);

/// The folder, its snapshot if it is in a hub cache, or the one that holds a model's file. The path
/// is absolute, as the working directory may change before an export copies from it. Throws if
/// there is no such folder. A GGUF file stands for itself.
std::string absolute_folder(const std::string& folder);

struct ModelFolders {
  std::string model;
  /// This is empty if there is no adapter.
  std::string adapter;
};

/// Finds the model and the adapter that `folder` stands for.
ModelFolders locate(const std::string& folder, const PretrainedOptions& options);

/// Throws unless the folder has a config, and then names a subfolder that would do.
void require_config(const std::string& folder);
/// Whether the folder has a config and weights, in any format.
bool holds_model(const std::string& folder);
/// The paths of the model's safetensors files.
std::vector<std::string> weight_files(const std::string& folder, const Settings& config);

/// An adapter's own tokenizer replaces its base model's.
std::string tokenizer_folder(const ModelFolders& folders);

}  // namespace reel::nn::detail
