#pragma once

#include <map>
#include <set>

#include "pretrained/spec.hpp"
#include "reel/io.hpp"
#include "reel/nn/lora.hpp"

// Adapters in PEFT's format.
namespace reel::nn::detail {

/// The start of every tensor's name in PEFT's files.
inline constexpr const char* peft_prefix = "base_model.model.";

struct StoredAdapter {
  /// The base model's, with the vocabulary and the tying that the adapter needs.
  ModelSpec spec;
  std::vector<LoraLayer> layers{};
  double dropout = 0;
  /// The weights that the adapter replaces whole, under the skeleton's names.
  NamedTensors whole{};
  /// The names of those that go on training with it: modules_to_save, and trained biases.
  std::set<std::string> trained{};
};

/// Reads and checks an adapter for the model that has these `parameters`, and changes nothing.
StoredAdapter read_adapter(const ModelSpec& spec, const NamedTensors& parameters,
                           const std::string& folder);

struct AdapterFiles {
  NamedTensors tensors;
  std::string config;
  Metadata metadata{};
};

/// `extras` are the Lora's, and may be null.
AdapterFiles adapter_files(ModelSpec spec, const Lora& lora, const AdapterExtras* extras,
                           const std::string& base_folder);

}  // namespace reel::nn::detail
