#pragma once

#include <iosfwd>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "reel/nn/pretrained.hpp"
#include "reel/text/tokenizer.hpp"

// What a language model learns from and is measured on.
namespace reel::train {

/// Tokens, of which those from `first_target` on are to be predicted.
struct TokenExample {
  std::vector<Dim> ids{};
  Dim first_target = 1;
  /// Later tokens that are only read, such as a user's turns. Each pair is a first index and an
  /// end, and they are in order.
  std::vector<std::pair<Dim, Dim>> gaps{};
  /// What an encoder-decoder's encoder reads. `ids` are then the start token and the target.
  std::vector<Dim> source{};

  friend bool operator==(const TokenExample&, const TokenExample&) = default;
};

struct ReadExamplesOptions {
  /// The most tokens that the model sees in an example. With 0, plain text is cut by `window`, and
  /// a table's row may fill the model's context.
  Dim context = 0;
  /// The tokens in a window of plain text, or the model's context if that is less.
  Dim window = 1024;
  /// Gets a line if completions were cut to the context, or if rows had nothing to predict.
  std::ostream* warnings = nullptr;
};

/// The examples in a file of plain text, or in a CSV, TSV or JSON Lines table with these columns:
///   - "prompt" and "completion": the targets are the completion and the tokenizer's end token.
///   - "messages", and perhaps "tools": a chat, by the model's template. The targets are the
///     assistant's turns, each to its end token.
///   - "text": each row, with the end token, is taken as a plain text of its own.
///   - "source" and "target", or those first two, for an encoder-decoder, which takes nothing else.
/// Plain text gives consecutive windows, in which each token but the first is a target once. But
/// for in messages, a special token's name stands for that token. Throws on a table without those
/// columns, on a prompt over the context and on a file that has nothing to predict.
std::vector<TokenExample> read_examples(const std::string& path, const nn::Pretrained& pretrained,
                                        const Tokenizer& tokenizer,
                                        const ReadExamplesOptions& options = {}, Where where = {});

Dim count_targets(std::span<const TokenExample> examples);

/// The summed cross-entropy of the examples' targets, which are packed end to end and do not see
/// each other. Throws if there is no example, or if one has no target.
Tensor summed_loss(const nn::LanguageModel& model, std::span<const TokenExample> examples,
                   const nn::Pass& pass, Where where = {});
/// The same for an encoder-decoder, as one padded batch.
Tensor summed_loss(const nn::Transformer& model, std::span<const TokenExample> examples,
                   const nn::Pass& pass, Where where = {});

}  // namespace reel::train
