#pragma once

#include "labelled_text.hpp"

namespace example {

inline constexpr Dim padding_id = 0;

/// Labelled texts as numbers.
struct Split {
  std::vector<LabelledText> examples{};
  /// i64 [count, longest], padded at the end.
  Tensor ids{};
  /// i64 [count].
  Tensor labels{};

  Dim size() const { return std::ssize(examples); }
  /// The ids of some rows, padded only as far as the longest of them.
  Tensor ids_at(const Tensor& rows) const;
};

struct Dataset {
  Split training{};
  Split held_out{};
  std::vector<std::string> label_names{};
  /// By id. The first two stand for padding and for a rare word.
  std::vector<std::string> words{};
  /// The texts that were too long, and the words that they lost.
  Dim cut_texts = 0;
  Dim dropped_words = 0;
};

/// Holds out a random fifth, and keeps the first `max_words` words of each text. Words that the
/// training part has less than twice share one id, so that the model learns what to do with it.
Dataset make_dataset(const std::vector<LabelledText>& examples, Dim max_words, Key key);

}  // namespace example
