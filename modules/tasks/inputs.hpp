#pragma once

#include <span>

#include "reel/nn/text_model.hpp"

// From texts to batches of tokens, for inference and for training alike.
namespace reel::detail {

/// Tokenizes by a folder's settings and a caller's options, both of which must outlive it.
class InputEncoder {
 public:
  InputEncoder(const nn::TextModel& model, const nn::InputOptions& options);

  /// A text with its prompt, or a pair, cut to the length. `index` is for messages and `on_cut`.
  EncodedText encode(Dim index, const std::string& text, const std::string* pair = nullptr) const;
  /// `texts[index]`, with its pair from the options.
  EncodedText encode(const std::vector<std::string>& texts, Dim index) const;
  /// All of an input, with its tokens' origins. The second text of a pair is the one that is cut.
  std::vector<EncodedText> windows(const TextInput& input, Dim stride) const;

  Dim max_length() const { return max_length_; }
  /// The tokens at a text's start that pooling leaves out.
  Dim unpooled() const { return unpooled_; }

 private:
  /// A tokenizer that adds no tokens gives none for an empty text, and a model needs one.
  void fill_if_empty(EncodedText& text) const;

  const nn::TextModel& model_;
  const nn::InputOptions& options_;
  std::string prefix_;
  Dim max_length_;
  Dim unpooled_ = 0;
};

/// One sequence of a batch: an input, or one of its windows.
struct InputWindow {
  Dim input;
  EncodedText text;
  bool is_last;
  /// Its first token's place in the batch.
  Dim start;
};

/// Runs `count` inputs through the model in order, in batches of `batch_tokens`, and gives each
/// batch's output to `take`. Only one batch, and one input's windows, are held at a time.
void run_in_batches(
    const nn::TextModel& model, Dim count, Dim batch_tokens, Dim unpooled,
    const std::function<std::vector<EncodedText>(Dim input)>& windows_of,
    const std::function<void(std::span<const InputWindow>, const Tensor& output)>& take);

/// Throws, saying what the model is for, unless its head is for `task`.
void require_task(const nn::TextModel& model, nn::Task task);

}  // namespace reel::detail
