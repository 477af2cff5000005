#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/view.hpp"

namespace reel::detail::host {

/// A Prefetcher walks rows of memory that will be wanted soon. The microkernel asks for them a
/// cache line at a time between its multiplications, while the memory system would otherwise be
/// idle.
class Prefetcher {
 public:
  Prefetcher() = default;

  /// The result is empty unless one of the strides, which are in elements, is 1.
  static Prefetcher of_matrix(const void* first, Dim element_bytes, Dim rows, Dim columns,
                              Dim row_stride, Dim column_stride) {
    if (column_stride == 1)
      return {first, rows, columns * element_bytes, row_stride * element_bytes};
    if (row_stride == 1)
      return {first, columns, rows * element_bytes, column_stride * element_bytes};
    return {};
  }

  /// The caller counts `lines` down. Addresses are numbers here, as they end up past the rows.
  void fetch_line() {
    __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);  // NOLINT(*-no-int-to-ptr)
    next_ += line;
    if (next_ == row_end_) {
      row_end_ += stride_;
      next_ = row_end_ - row_bytes_;
    }
  }

 private:
  static constexpr Dim line = 64;

  /// The length and the stride are in bytes.
  Prefetcher(const void* first, Dim rows, Dim length, Dim stride)
      : next_(reinterpret_cast<std::uintptr_t>(first) / line * line),
        row_bytes_(round_up(
            static_cast<Dim>(reinterpret_cast<std::uintptr_t>(first) - next_) + length, line)),
        row_end_(next_ + row_bytes_),
        stride_(stride),
        lines(rows * row_bytes_ / line) {}

  std::uintptr_t next_ = 0;
  Dim row_bytes_ = 0;
  std::uintptr_t row_end_ = 0;
  Dim stride_ = 0;

 public:
  Dim lines = 0;
  /// The microkernel fetches this many lines in each turn.
  Dim at_once = 1;
};

/// A Lookahead goes through several prefetchers in order, at one even pace.
class Lookahead {
 public:
  /// The pace is `lines` in so many turns. Where that is too many at once, the microkernel is to
  /// offer up to `most_haste` times the turns. `all` may not be empty.
  Lookahead(std::span<Prefetcher> all, Dim lines, Dim turns, Dim most_haste)
      : current_(all.data()), last_(&all.back()), left_(lines) {
    Dim at_once = ceil_div(lines, std::max<Dim>(turns, 1));
    for (; at_once > most_at_once / 2 && haste_ < most_haste; haste_ *= 2) {
      at_once = ceil_div(at_once, 2);
    }
    for (Prefetcher& each : all) each.at_once = std::min(at_once, most_at_once);
  }

  /// This is a power of two.
  Dim haste() const { return haste_; }

  /// Returns the first that has lines left, or else the last.
  Prefetcher& current() {
    while (current_->lines == 0 && current_ != last_) ++current_;
    return *current_;
  }

  [[gnu::always_inline]] void take_turn() {
    if (left_ <= 0) return;
    Prefetcher& rows = current();
    const Dim count = std::min(rows.at_once, rows.lines);
    left_ -= count;
    rows.lines -= count;
#pragma GCC unroll 1
    for (Dim line = 0; line < count; ++line) rows.fetch_line();
  }

 private:
  /// A core has about this many misses in flight.
  static constexpr Dim most_at_once = 16;

  Prefetcher* current_;
  Prefetcher* last_;
  Dim left_;
  Dim haste_ = 1;
};

}  // namespace reel::detail::host
