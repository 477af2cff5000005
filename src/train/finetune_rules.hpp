#pragma once

#include "reel/io.hpp"
#include "reel/train/finetune.hpp"
#include "reel/train/token_examples.hpp"

namespace reel::detail {

/// How a fine-tuning run sees its model and its data. A run keeps the rules that it started with,
/// so that a later release ends it on the same bytes. New rules are one more of these.
struct FinetuneRules {
  /// As in ReadingRules.
  bool v1_settings;
  Tokenizer (*load_tokenizer)(const std::string& path);
  std::vector<train::TokenExample> (*read)(const std::string& path,
                                           const nn::Pretrained& pretrained,
                                           const Tokenizer& tokenizer,
                                           const train::ReadExamplesOptions& options);
  Tensor (*summed_loss)(const nn::LanguageModel& model,
                        std::span<const train::TokenExample> examples, const nn::Pass& pass);
  /// The entry of a run's identity that stands for the weights. Its key tells the rules apart.
  const char* weights_key;
  std::string (*fingerprint)(const NamedTensors& weights);
};

extern const FinetuneRules finetune_rules_v1;

}  // namespace reel::detail
