#pragma once

#include <cstdint>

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
  /// The microkernel fetches at least this many lines in each turn.
  Dim at_once = 1;
};

}  // namespace reel::detail::host
