#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

#include "reel/shape.hpp"

namespace reel::detail::host {

/// Cuts blocks out of large mappings, by best fit, and joins neighbours when they come back. So
/// memory that held an activation can next hold a gradient of another size, with no page fault.
/// Not thread-safe.
class Pool {
 public:
  /// Null if the system has no more. `bytes` is a multiple of 64.
  std::byte* take(Dim bytes);
  void give(std::byte* data, Dim bytes);

  /// The free bytes that have been written to, and so cost memory.
  Dim cached() const { return cached_; }
  /// Returns memory to the system, largest gap first, until no more than `limit` is cached.
  void trim(Dim limit);

 private:
  struct Gap {
    Dim bytes;
    Dim cached;
  };
  using Gaps = std::map<std::byte*, Gap>;

  bool grow(Dim bytes);
  void insert(std::byte* start, Gap gap);
  Gap remove(Gaps::iterator gap);

  std::map<std::byte*, Dim> mappings_;
  Gaps gaps_;
  std::set<std::pair<Dim, std::byte*>> by_size_;
  Dim mapped_ = 0;
  Dim cached_ = 0;
};

}  // namespace reel::detail::host
