#pragma once

#include <cstdint>

#include "core/view.hpp"

namespace reel::detail::host {

/// Rows of memory that will be wanted soon. The tile kernel asks for them a cache line at a time
/// between its multiplications, while the memory system would otherwise be idle.
class Lookahead {
 public:
  Lookahead() = default;

  /// `rows` rows of `length` elements, a `stride` apart.
  template <class T>
  Lookahead(const T* first, Dim rows, Dim length, Dim stride)
      : next_(reinterpret_cast<std::uintptr_t>(first) / line * line),
        row_bytes_(round_up(
            static_cast<Dim>(reinterpret_cast<std::uintptr_t>(first + length) - next_), line)),
        row_end_(next_ + row_bytes_),
        stride_(stride * Dim{sizeof(T)}),
        lines(rows * row_bytes_ / line) {}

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

  std::uintptr_t next_ = 0;
  Dim row_bytes_ = 0;
  std::uintptr_t row_end_ = 0;
  Dim stride_ = 0;

 public:
  Dim lines = 0;
};

}  // namespace reel::detail::host
