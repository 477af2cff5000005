#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/settings.hpp"
#include "reel/nn/language_model.hpp"

// A family of models says what its config.json means, and where its tensors go in a skeleton.
// Shapes, loading, saving and adapters all follow from that. To add one, write a file in families/
// and give it a row in family.cpp.
namespace reel::nn::detail {

using reel::detail::Settings;

enum class WeightLayout {
  /// The weight lies as reel has it.
  plain,
  /// A linear layer's weight is [in, out], as in GPT-2.
  transposed,
  /// The weight is an embedding's table.
  table,
};

/// One of transformers' modules. It has whichever of a weight and a bias its parts have, and is
/// left out if the skeleton lacks them.
struct StoredModule {
  std::string name;
  /// The modules of the skeleton that it stands for. A fused projection joins several outputs.
  std::vector<std::string> parts;
  WeightLayout layout = WeightLayout::plain;
};

struct Architecture {
  LanguageModelOptions skeleton{};
  /// The context that the config names, and the one that RoPE scaling extends it to.
  Dim trained_length = 0;
  Dim context_length = 0;
  /// The start of every name but the head's. A file that was saved without a head leaves it out.
  std::string backbone{};
  std::vector<StoredModule> modules{};
  /// The endings of tensors in older files that follow from the settings, and are not read.
  std::vector<std::string> derived{};
};

struct Family {
  std::string_view model_type;
  /// A JSON object with the values that transformers' config class gives to absent keys.
  std::string_view defaults;
  /// Takes the config with those defaults filled in. Throws on a setting that it cannot follow.
  Architecture (*read)(const Settings& config);
  /// A JSON object from the other names of keys to their own: transformers' attribute_map.
  std::string_view aliases = "{}";
};

extern const Family gemma2_family, gemma3_family, gpt2_family, llama_family, ministral_family,
    mistral_family, phi3_family, qwen2_family, qwen3_family, smollm3_family;

/// The family that `model_type` names. Like transformers, it does not go by the class's name.
const Family& family_of(const Settings& config);

/// Reads num_hidden_layers or its like.
Dim depth_of(const Settings& config, const char* key);
Activation activation_of(const Settings& config, const char* key);

/// Adds the modules of one `layer` for each layer of the stack at `path`. Their names follow
/// "<stored>.<layer>.", and each part starts with the letter of its sublayer in `order`.
void add_layers(std::vector<StoredModule>& modules, const std::vector<StoredModule>& layer,
                std::string_view stored, std::string_view path, std::string_view order, Dim depth);

}  // namespace reel::nn::detail
