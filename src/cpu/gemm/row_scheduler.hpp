#pragma once

#include <algorithm>
#include <atomic>
#include <thread>

#include "core/view.hpp"

namespace reel::detail::host {

/// A RowScheduler gives one thread its part in a product that several work on, by work stealing.
/// The product goes in stages, one for each block of the right factor, and its rows in groups. In
/// each stage a thread does its own groups, and then any that a slower one has not reached, with
/// the block that it has packed already.
class RowScheduler {
 public:
  /// A group has at most this many rows, which are three cache lines of a transposed factor,
  /// rounded up to the engine's tiles.
  static constexpr Dim most_rows = 48;

  /// One thread alone gets all the rows.
  RowScheduler(Dim rows, Dim group_rows)
      : RowScheduler(rows, group_rows, nullptr, 0, ceil_div(rows, group_rows)) {}

  /// `progress` has a zero for each group. This thread's own groups are [begin, end).
  RowScheduler(Dim rows, Dim group_rows, std::atomic<Dim>* progress, Dim begin, Dim end)
      : rows_(rows),
        group_rows_(group_rows),
        progress_(progress),
        begin_(begin),
        own_(end - begin) {}

  Dim groups() const { return ceil_div(rows_, group_rows_); }
  Dim first_row(Dim group) const { return group * group_rows_; }
  Dim rows(Dim group) const { return std::min(group_rows_, rows_ - first_row(group)); }

  /// A thread takes its own groups forwards, and then the others' backwards.
  Dim group_at(Dim turn) const {
    return turn < own_ ? begin_ + turn : (begin_ + groups() - 1 - (turn - own_)) % groups();
  }
  Dim own_groups_after(Dim turn) const { return std::max<Dim>(own_ - 1 - turn, 0); }

  /// A group is open if nobody has taken it in this stage. This waits for it to leave the one
  /// before.
  bool is_open(Dim group, Dim stage) const {
    if (progress_ == nullptr) return true;
    Dim seen = 0;
    while ((seen = progress_[group].load(std::memory_order_acquire)) < 2 * stage) {
      std::this_thread::yield();
    }
    return seen == 2 * stage;
  }

  bool take(Dim group, Dim stage) const {
    Dim open = 2 * stage;
    return progress_ == nullptr || progress_[group].compare_exchange_strong(open, open + 1);
  }

  void finish(Dim group, Dim stage) const {
    if (progress_ != nullptr) progress_[group].store(2 * stage + 2, std::memory_order_release);
  }

 private:
  Dim rows_;
  Dim group_rows_;
  /// Each group's entry is twice the stages that it has finished, and one more while it is taken.
  std::atomic<Dim>* progress_;
  Dim begin_;
  Dim own_;
};

}  // namespace reel::detail::host
