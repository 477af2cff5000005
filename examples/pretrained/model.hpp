#pragma once

#include <optional>
#include <string>

#include "commands.hpp"

namespace example {

/// As in Hugging Face's tokenizers, a special token's name in a text stands for that token.
inline constexpr reel::EncodeOptions like_hugging_face{.match_special = true};

/// What an export of a model writes beside its weights.
inline const std::vector<std::string> model_files{"config.json",
                                                  "generation_config.json",
                                                  "tokenizer.json",
                                                  "tokenizer_config.json",
                                                  "special_tokens_map.json",
                                                  "added_tokens.json",
                                                  "vocab.json",
                                                  "merges.txt",
                                                  "tokenizer.model",
                                                  "chat_template.jinja"};

struct Model {
  nn::Pretrained pretrained;
  reel::Tokenizer tokenizer;
  std::optional<nn::Lora> lora{};
};

/// `folder`, or the base model's if it holds an adapter alone.
std::string base_folder(const std::string& folder);

Model open_model(const ModelFlags& flags, nn::PretrainedOptions options = {});

}  // namespace example
