#pragma once

#include "pretrained/family.hpp"

// What the families of text encoders share.
namespace reel::nn::detail {

/// A family's head for one task: its steps, and transformers' modules for those that it has.
struct StoredHead {
  HeadOptions layers{};
  std::string dense{};
  std::string norm{};
  std::string logits{};
  /// The second name of the logits' bias.
  std::string bias{};
};

/// The head that the config's class and labels stand for.
Head configured_head(const Settings& config);

/// Reads the keys that BERT, RoBERTa and MPNet have in common.
TextEncoderOptions bert_options(const Settings& config);
/// Writes them.
nlohmann::json bert_config(const TextEncoderOptions& model, Dim length);
/// The same with the keys that MPNet lacks.
nlohmann::json write_bert(const TextEncoderOptions& model, Dim length);
/// BERT's modules but for the head's, named without the backbone.
std::vector<StoredModule> bert_modules(Dim depth);
/// RoBERTa's positions, which follow the padding's row in a table of max_position_embeddings.
void count_after_padding(TextEncoderOptions& options, const Settings& config);
/// The heads that RoBERTa and MPNet share, with this dropout.
StoredHead roberta_head(Task task, double dropout);

/// `modules` are named without the `backbone`. `heads` is as in Architecture.
Architecture encoder_architecture(TextEncoderOptions options, const std::string& backbone,
                                  std::vector<StoredModule> modules, const StoredHead& head,
                                  std::vector<std::string> heads);

}  // namespace reel::nn::detail
