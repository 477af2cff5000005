#pragma once

#include "reel/shape.hpp"

namespace reel::detail::host {

/// The most tasks that this thread has offered in one parallel_for. A test sets it to 0, runs a
/// kernel, and so learns how many cores that could use, on a machine of any size.
inline Dim& most_pieces() {
  static thread_local constinit Dim most = 0;
  return most;
}

}  // namespace reel::detail::host
