#include "reel/train/batches.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/require.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::train {

using detail::require;

namespace {

constexpr Dim batches_in_pool = 50;

/// A Feistel network: whatever its round function, it maps the numbers of 2 * half_bits bits onto
/// themselves, one to one.
std::uint64_t feistel(Key key, std::uint64_t number, int half_bits) {
  constexpr int rounds = 8;
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
  std::uint64_t left = number >> half_bits;
  std::uint64_t right = number & mask;
  for (int round = 0; round < rounds; ++round) {
    const Key mixed = key.fold(static_cast<Dim>(right * rounds + round));
    left = std::exchange(right, (left + mixed.bits()) & mask);
  }
  return left << half_bits | right;
}

Dim count_batches(Dim count, Dim size, Where where) {
  const Frame frame("Batches", where);
  require(size > 0, "the size of a batch must be positive, not {}", size);
  return 1 + (count - 1) / size;
}

Dim count_windows(const Tensor& tokens, const TokenWindowsOptions& options, Where where) {
  const Frame frame("TokenWindows", where);
  require(options.batch > 0 && options.context > 0,
          "batch and context must be positive, not {} and {}", options.batch, options.context);
  require(tokens.rank() == 1 && !is_floating(tokens.dtype()) && tokens.dtype() != DType::boolean,
          "the tokens must be one row of integers, not {} {}", tokens.dtype(), tokens.shape());
  require(tokens.size(0) > options.context, "there are {} tokens, and a context of {} needs more",
          tokens.size(0), options.context);
  return (tokens.size(0) - 1) / options.context;
}

}  // namespace

Shuffle::Shuffle(Key key, Dim count, Where where) : key_(key), count_(count) {
  const Frame frame("Shuffle", where);
  require(count > 0, "there must be something to shuffle, but the count is {}", count);
}

Dim Shuffle::at(Dim position, Where where) const {
  const Frame frame("Shuffle::at", where);
  require(position >= 0, "the position must not be negative, but is {}", position);
  const Key key = key_.fold(position / count_);
  const auto count = static_cast<std::uint64_t>(count_);
  // Halves of fewer bits would mix poorly.
  const int half_bits = std::max(3, (static_cast<int>(std::bit_width(count - 1)) + 1) / 2);
  // Cycle walking: a number that lands past the end goes through again, which stays one to one.
  std::uint64_t number = feistel(key, position % count_, half_bits);
  while (number >= count) number = feistel(key, number, half_bits);
  return static_cast<Dim>(number);
}

Batches::Batches(Key key, Dim count, Dim size, Where where)
    : examples_(key.fold("examples"), count, where),
      batches_(key.fold("batches"), count_batches(count, size, where), where),
      size_(std::min(size, count)) {}

Batches Batches::by_length(Key key, std::vector<Dim> lengths, Dim size, Where where) {
  Batches batches(key, std::ssize(lengths), size, where);
  batches.lengths_ = std::move(lengths);
  return batches;
}

std::vector<Dim> Batches::at(Dim position, Where where) const {
  const Frame frame("Batches::at", where);
  const Dim count = examples_.per_epoch();
  const Dim batch = batches_.at(position);
  const Dim pool_size = lengths_.empty() ? size_ : size_ * batches_in_pool;
  const Dim pool_start = batch * size_ / pool_size * pool_size;
  const Dim epoch_start = position / per_epoch() * count;
  std::vector<Dim> pool;
  for (Dim i = pool_start; i < std::min(pool_start + pool_size, count); ++i) {
    pool.push_back(examples_.at(epoch_start + i));
  }
  if (lengths_.empty()) return pool;
  std::stable_sort(pool.begin(), pool.end(),
                   [&](Dim a, Dim b) { return lengths_[a] < lengths_[b]; });
  const Dim first = batch * size_ - pool_start;
  return {pool.begin() + first, pool.begin() + std::min(first + size_, std::ssize(pool))};
}

TokenWindows::TokenWindows(Key key, Tensor tokens, const TokenWindowsOptions& options, Where where)
    : tokens_(std::move(tokens)),
      options_(options),
      windows_(key, count_windows(tokens_, options, where), where) {}

WindowBatch TokenWindows::at(Dim position, Where where) const {
  const Frame frame("TokenWindows::at", where);
  require(position >= 0, "the position must not be negative, but is {}", position);
  const Dim context = options_.context;
  std::vector<Tensor> rows;
  for (Dim row = 0; row < options_.batch; ++row) {
    const Dim start = windows_.at(position * options_.batch + row) * context;
    rows.push_back(cast(slice(tokens_, 0, start, start + context + 1), DType::i64));
  }
  const Tensor windows = to_device(stack(rows, 0), options_.device);  // [batch, context + 1]
  return {contiguous(slice(windows, 1, 0, context)), contiguous(slice(windows, 1, 1, context + 1))};
}

}  // namespace reel::train
