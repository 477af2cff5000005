#pragma once

#include <optional>
#include <vector>

#include "reel/key.hpp"
#include "reel/tensor.hpp"
#include "reel/text/tokenizer.hpp"

namespace reel {

/// Token ids, a list for each text.
using Sequences = std::vector<std::vector<Dim>>;

struct PadSequencesOptions {
  /// What fills the shorter rows.
  Dim id = 0;
  /// Fill before the tokens instead of after them.
  bool left = false;
  Device device = cpu();
};

/// Sequences as the rows of one matrix [count, the longest's length].
struct Padded {
  Tensor ids{};
  /// True for real tokens.
  Tensor mask{};
};

Padded pad_sequences(const Sequences& sequences, const PadSequencesOptions& options = {},
                     Where where = {});

struct PadTextsOptions {
  /// The rows' length, which by default is the longest's. Throws if a text is longer.
  std::optional<Dim> length{};
  /// The length is rounded up to a multiple of this.
  Dim multiple = 1;
  /// By default the tokenizer's `padding_side`.
  std::optional<TextSide> side{};
  Device device = cpu();
};

/// Each is [count, length].
struct PaddedTexts {
  Tensor ids{};
  Tensor types{};
  /// True for real tokens.
  Tensor mask{};
};

/// Fills with the tokenizer's `padding_token`, and throws if it has none.
PaddedTexts pad_texts(const Tokenizer& tokenizer, const std::vector<EncodedText>& texts,
                      const PadTextsOptions& options = {}, Where where = {});

struct TokenBatch {
  /// The example in each row.
  std::vector<Dim> examples{};
  /// One for each side, such as source and target.
  std::vector<Padded> sides{};
};

/// Examples of like length in batches that hold a budget of tokens. Each epoch has every example
/// once and the same number of batches, in a new grouping and order.
class TokenBatches {
 public:
  /// Example i is the i-th sequence of each of `sides`. No side of a batch has more than
  /// `max_tokens`, padding included. Throws if an example is too long for that, or there is none.
  TokenBatches(Key key, std::vector<Sequences> sides, Dim max_tokens,
               const PadSequencesOptions& padding = {}, Where where = {});

  Dim per_epoch() const { return static_cast<Dim>(starts_.size()) - 1; }

  /// A batch, counted from 0 across epochs. It depends on the key and `position` alone, so that
  /// number is all that a run need save.
  TokenBatch at(Dim position, Where where = {});

 private:
  Dim longest_side(Dim example) const;
  void arrange(Dim epoch);

  Key key_;
  std::vector<Sequences> sides_;
  PadSequencesOptions padding_;
  /// Where each batch starts among the examples sorted by length, and where the last ends.
  std::vector<Dim> starts_;
  // The arrangement of the epoch that was asked for last.
  std::optional<Dim> epoch_;
  std::vector<Dim> sorted_examples_;
  std::vector<Dim> batch_order_;
};

}  // namespace reel
