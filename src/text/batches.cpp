#include "reel/text/batches.hpp"

#include <algorithm>
#include <functional>

#include "core/require.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/random.hpp"

namespace reel {

using detail::require;

namespace {

/// `row_of(item)` is a list of at most `width` numbers.
template <class Items, class RowOf>
Padded padded_rows(const Items& items, const RowOf& row_of, Dim width,
                   const PadSequencesOptions& options) {
  const Shape shape{std::ssize(items), width};
  std::vector<Dim> ids(shape.numel(), options.id);
  std::vector<bool> mask(ids.size());
  for (Dim row = 0; row < shape[0]; ++row) {
    const std::vector<Dim>& values = row_of(items[row]);
    const Dim first = row * width + (options.left ? width - std::ssize(values) : 0);
    std::copy(values.begin(), values.end(), ids.begin() + first);
    std::fill_n(mask.begin() + first, values.size(), true);
  }
  return {to_device(from_values(ids, shape), options.device),
          to_device(from_values(mask, shape), options.device)};
}

}  // namespace

Padded pad_sequences(const Sequences& sequences, const PadSequencesOptions& options, Where where) {
  const Frame frame("pad_sequences", where);
  Dim width = 0;
  for (const auto& sequence : sequences) width = std::max(width, std::ssize(sequence));
  return padded_rows(sequences, std::identity(), width, options);
}

PaddedTexts pad_texts(const Tokenizer& tokenizer, const std::vector<EncodedText>& texts,
                      const PadTextsOptions& options, Where where) {
  const Frame frame("pad_texts", where);
  constexpr Dim longest = Dim{1} << 31;
  require(tokenizer.padding_token().has_value(), "the tokenizer has no pad_token");
  require(options.multiple >= 1 && options.multiple <= longest,
          "multiple must be from 1 to 2^31, not {}", options.multiple);
  Dim width = options.length.value_or(0);
  require(width >= 0 && width <= longest, "length must be from 0 to 2^31, not {}", width);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const Dim size = std::ssize(texts[i].ids);
    require(size == std::ssize(texts[i].types), "text {} has {} ids and {} types", i, size,
            texts[i].types.size());
    require(!options.length || size <= width, "text {} has {} tokens, but length is {}", i, size,
            width);
    width = std::max(width, size);
  }
  width = (width + options.multiple - 1) / options.multiple * options.multiple;
  const bool left = options.side.value_or(tokenizer.padding_side()) == TextSide::left;
  const Padded ids = padded_rows(texts, std::mem_fn(&EncodedText::ids), width,
                                 {*tokenizer.padding_token(), left, options.device});
  const Padded types =
      padded_rows(texts, std::mem_fn(&EncodedText::types), width, {0, left, options.device});
  return {ids.ids, types.ids, ids.mask};
}

TokenBatches::TokenBatches(Key key, std::vector<Sequences> sides, Dim max_tokens,
                           const PadSequencesOptions& padding, Where where)
    : key_(key), sides_(std::move(sides)), padding_(padding) {
  const Frame frame("TokenBatches", where);
  require(max_tokens > 0, "max_tokens must be positive, not {}", max_tokens);
  require(!sides_.empty() && !sides_[0].empty(), "there are no examples");
  const Dim count = std::ssize(sides_[0]);
  for (const Sequences& side : sides_) {
    require(std::ssize(side) == count, "one side has {} sequences and another {}", count,
            side.size());
  }
  std::vector<Dim> lengths(count);
  for (Dim example = 0; example < count; ++example) {
    lengths[example] = longest_side(example);
    require(lengths[example] <= max_tokens, "example {} has {} tokens, but max_tokens is {}",
            example, lengths[example], max_tokens);
  }
  std::sort(lengths.begin(), lengths.end());
  starts_.push_back(0);
  for (Dim i = 0; i < count; ++i) {
    if (i + 1 - starts_.back() > max_tokens / std::max<Dim>(lengths[i], 1)) starts_.push_back(i);
  }
  starts_.push_back(count);
}

TokenBatch TokenBatches::at(Dim position, Where where) {
  const Frame frame("TokenBatches::at", where);
  require(position >= 0, "the position must not be negative, but is {}", position);
  if (const Dim epoch = position / per_epoch(); epoch != epoch_) arrange(epoch);
  const Dim index = batch_order_[position % per_epoch()];
  TokenBatch batch{.examples = {sorted_examples_.begin() + starts_[index],
                                sorted_examples_.begin() + starts_[index + 1]}};
  for (const Sequences& side : sides_) {
    Sequences rows;
    for (const Dim example : batch.examples) rows.push_back(side[example]);
    batch.sides.push_back(pad_sequences(rows, padding_));
  }
  return batch;
}

Dim TokenBatches::longest_side(Dim example) const {
  Dim longest = 0;
  for (const Sequences& side : sides_) longest = std::max(longest, std::ssize(side[example]));
  return longest;
}

void TokenBatches::arrange(Dim epoch) {
  const Key key = key_.fold(epoch);
  const Dim count = std::ssize(sides_[0]);
  // By the longest side, and then from a short first side to a short last one, so that
  // neighbours are alike on every side. Equals stay shuffled.
  std::vector<std::pair<Dim, Dim>> ranks(count);
  for (Dim i = 0; i < count; ++i) {
    ranks[i] = {longest_side(i), std::ssize(sides_.front()[i]) - std::ssize(sides_.back()[i])};
  }
  std::vector<Dim> examples = permutation(key.fold("examples"), count).to_vector<Dim>();
  std::stable_sort(examples.begin(), examples.end(),
                   [&](Dim a, Dim b) { return ranks[a] < ranks[b]; });
  batch_order_ = permutation(key.fold("batches"), per_epoch()).to_vector<Dim>();
  sorted_examples_ = std::move(examples);
  epoch_ = epoch;
}

}  // namespace reel
