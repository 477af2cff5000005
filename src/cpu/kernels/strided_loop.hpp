#pragma once

#include <array>
#include <initializer_list>

#include "core/function_ref.hpp"
#include "core/view.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {

/// A Run is `count` evenly spaced elements of each of a few views.
struct Run {
  static constexpr std::size_t most_views = 7;

  template <class T>
  T* first(std::size_t view) const {
    return reinterpret_cast<T*>(data[view]);
  }

  std::array<std::byte*, most_views> data;
  /// The strides are in elements.
  std::array<Dim, most_views> stride;
  Dim count;
};

/// Covers views of one shape with runs, in parallel, in the memory order of the last view.
/// On one thread, the indices along each axis come in ascending order.
void for_each_run(std::initializer_list<const View*> views, FunctionRef<void(const Run&)> body,
                  Dim per_task = grain);

}  // namespace reel::detail::host
