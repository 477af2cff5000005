#include "reel/text/batches.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/random.hpp"

namespace reel {

using detail::require;

Padded pad_sequences(const Sequences& sequences, const PadSequencesOptions& options, Where where) {
  const Frame frame("pad_sequences", where);
  Dim width = 0;
  for (const auto& sequence : sequences) width = std::max(width, std::ssize(sequence));
  const Shape shape{std::ssize(sequences), width};
  std::vector<Dim> ids(shape.numel(), options.id);
  std::vector<bool> mask(ids.size());
  for (Dim row = 0; row < shape[0]; ++row) {
    const Dim length = std::ssize(sequences[row]);
    const Dim first = row * width + (options.left ? width - length : 0);
    std::copy_n(sequences[row].begin(), length, ids.begin() + first);
    std::fill_n(mask.begin() + first, length, true);
  }
  return {to_device(from_values(ids, shape), options.device),
          to_device(from_values(mask, shape), options.device)};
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
