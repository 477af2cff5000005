#pragma once

#include <vector>

#include "reel/key.hpp"
#include "reel/tensor.hpp"
#include "reel/text/batches.hpp"

// What `at` gives depends on the key and the position alone. So a run that passes its step resumes
// on the same data, with nothing saved. `TokenBatches` does the same for a budget of tokens.
namespace reel::train {

/// The numbers from 0 to count - 1, over and over, in a new order each epoch. It stores no order,
/// so `count` may be larger than memory.
class Shuffle {
 public:
  Shuffle(Key key, Dim count, Where where = {});

  Dim per_epoch() const { return count_; }
  /// `position` counts from 0 across epochs.
  Dim at(Dim position, Where where = {}) const;

 private:
  Key key_;
  Dim count_;
};

/// Batches of examples' indices. An epoch has each example once, so one of its batches may be
/// short.
class Batches {
 public:
  /// Of `size` random examples out of `count`.
  Batches(Key key, Dim count, Dim size, Where where = {});
  /// Of `size` examples of like length, which need little padding. Only random pools of 50 batches
  /// are sorted, so that an example meets others each epoch.
  static Batches by_length(Key key, std::vector<Dim> lengths, Dim size, Where where = {});

  Dim per_epoch() const { return batches_.per_epoch(); }
  /// `position` counts from 0 across epochs.
  std::vector<Dim> at(Dim position, Where where = {}) const;

 private:
  Shuffle examples_;
  Shuffle batches_;
  Dim size_;
  /// Empty unless the batches go by length.
  std::vector<Dim> lengths_;
};

/// i64 [batch, context] each. A target is the token that follows its input.
struct WindowBatch {
  Tensor inputs{};
  Tensor targets{};
};

struct TokenWindowsOptions {
  /// The windows in a batch.
  Dim batch = 0;
  /// The tokens in a window.
  Dim context = 0;
  Device device = cpu();
};

/// Shuffled windows of a long row of tokens, for next-token prediction. An epoch has each window
/// once, and windows do not overlap. Only a batch's own tokens are read, so the row may come from
/// `map_tokens` and be larger than memory.
class TokenWindows {
 public:
  /// `tokens` is [count], of any integer dtype. Throws unless it is longer than the context.
  TokenWindows(Key key, Tensor tokens, const TokenWindowsOptions& options, Where where = {});

  /// The batches that it takes to see each window. Every batch is full, so the last of these may
  /// reach into the next epoch.
  Dim per_epoch() const { return 1 + (windows_.per_epoch() - 1) / options_.batch; }
  /// `position` counts from 0 across epochs.
  WindowBatch at(Dim position, Where where = {}) const;

 private:
  Tensor tokens_;
  TokenWindowsOptions options_;
  Shuffle windows_;
};

}  // namespace reel::train
