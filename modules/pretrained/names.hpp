#pragma once

#include <string>
#include <vector>

#include "pretrained/config.hpp"

// Where each of Hugging Face's tensors goes in a LanguageModel.
namespace reel::nn::detail {

inline constexpr const char* stored_head = "lm_head";

/// One of transformers' modules, with a weight and maybe a bias.
struct StoredModule {
  std::string name;
  /// reel's modules that it stands for. There are several if it joins their outputs.
  std::vector<std::string> parts;
  /// Of one part's weight, as reel has it.
  Shape shape;
  bool has_bias = false;
  /// GPT-2 stores a linear layer's weight as [in, out].
  bool is_transposed = false;
};

/// The token table is first and the head last, even if it is tied.
std::vector<StoredModule> stored_modules(const Architecture& architecture);

/// With the prefix that a file saved without the head leaves out.
std::string full_name(Family family, const std::string& name);

/// Older files also hold causal masks and rotary frequencies, which follow from the settings.
bool is_derived(const std::string& name);

}  // namespace reel::nn::detail
