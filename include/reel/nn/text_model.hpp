#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reel/nn/pretrained.hpp"
#include "reel/text/tokenizer.hpp"

namespace reel::nn {

/// How texts become a model's input.
struct InputOptions {
  /// A second text for each, if the model is to read pairs.
  std::vector<std::string> pairs{};
  /// The name of one of the folder's prompts. "query" and "document" will do for any folder.
  std::string prompt{};
  /// What to put before each text in place of a prompt, such as E5's "query: ".
  std::string prefix{};
  /// The most tokens that the model sees at once. With 0 it is the folder's.
  Dim max_length = 0;
  /// Whether a special token's name, such as [SEP], stands for that token, as in transformers.
  bool match_special = true;
  /// Texts run together up to so many tokens. No result depends on it.
  Dim batch_tokens = 2048;
  /// Gets the index of each text that lost its end to `max_length`.
  std::function<void(Dim index)> on_cut{};
};

/// A pretrained TextEncoder with its tokenizer, for the functions of tasks.hpp:
///
///   const nn::TextModel model(nn::Pretrained::load("all-MiniLM-L6-v2"));
///   const Tensor embeddings = nn::embed(model, {"A cat sleeps.", "Stocks fell."});
class TextModel {
 public:
  /// With its own tokenizer, or with this one. Throws if the model is no encoder.
  explicit TextModel(Pretrained pretrained, Where where = {});
  TextModel(Pretrained pretrained, const Tokenizer& tokenizer, Where where = {});

  /// The texts as one batch for `network()`, as a training loop needs them.
  PackedTokens pack(const std::vector<std::string>& texts, const InputOptions& options = {},
                    Where where = {}) const;

  // Each of these lives only as long as this object.
  TextEncoder& network() REEL_LIFETIMEBOUND { return pretrained_.model<TextEncoder>(); }
  const TextEncoder& network() const REEL_LIFETIMEBOUND { return pretrained_.model<TextEncoder>(); }
  Pretrained& pretrained() REEL_LIFETIMEBOUND { return pretrained_; }
  const Pretrained& pretrained() const REEL_LIFETIMEBOUND { return pretrained_; }
  const Tokenizer& tokenizer() const REEL_LIFETIMEBOUND { return tokenizer_; }
  const TextSettings& settings() const REEL_LIFETIMEBOUND { return settings_; }
  const Head& head() const REEL_LIFETIMEBOUND { return network().options().head; }

 private:
  Pretrained pretrained_;
  Tokenizer tokenizer_;
  TextSettings settings_;
};

}  // namespace reel::nn
