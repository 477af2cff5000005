#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "pretrained/spec.hpp"

// Between GGUF's keys and a language model's options.
namespace reel::nn::detail {

/// What a file says of its model.
struct GgufModel {
  /// The whole keys, such as "llama.block_count".
  Settings keys;
  /// Of every tensor.
  std::map<std::string, Shape> shapes;
  /// RoPE's factors, by the names of their tensors.
  std::map<std::string, std::vector<double>> factors{};
};

/// An architecture of llama.cpp's. To add one, give it a row in gguf_keys.cpp.
struct GgufArchitecture {
  std::string_view name;
  /// The model_types that are written as it, between spaces. It is read as the first that fits.
  std::string_view families;
  /// Sets what the architecture implies. `keys` are without its name.
  void (*complete)(LanguageModelOptions& model, const Settings& keys);
  /// Its RoPE turns neighbouring channels, so the rows of each query and key head are interleaved.
  bool interleaves_heads = false;
  bool has_windows = false;
  bool has_rope_factors = false;
};

/// Throws if GGUF does not serve the family.
const GgufArchitecture& gguf_architecture_of(const std::string& family);

ModelSpec spec_from_gguf(const GgufModel& file, const std::vector<Dim>& end_tokens);

/// Adds the keys and factors to a file that has its shapes. Throws, naming the option, unless they
/// are read back as the same model.
void describe_in_gguf(const ModelSpec& spec, GgufModel& file);

}  // namespace reel::nn::detail
