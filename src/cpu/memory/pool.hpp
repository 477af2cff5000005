#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>

#include "reel/shape.hpp"

namespace reel::detail::host {

/// A Pool cuts blocks out of large mappings, and joins neighbours when they come back.
/// So memory that held an activation can next hold a gradient of another size, with no page fault.
/// It is not thread-safe.
class Pool {
 public:
  /// Returns null if the system has no more. `bytes` is a multiple of 64.
  std::byte* take(Dim bytes);
  void give(std::byte* data, Dim bytes);

  /// Counts the free bytes that have been written to, and so cost memory.
  Dim cached() const { return cached_; }
  /// Returns memory to the system, largest block first, until no more than `limit` is cached.
  void trim(Dim limit);

 private:
  struct FreeBlock {
    Dim bytes;
    Dim cached;
  };
  using FreeList = std::map<std::byte*, FreeBlock>;

  struct Mapping {
    Dim bytes;
    /// A later mapping has a higher serial.
    Dim serial;
  };

  /// Returns the start of the free block to cut from, or null.
  std::byte* find_fit(Dim bytes) const;
  bool grow(Dim bytes);
  void insert(std::byte* start, FreeBlock block);
  FreeBlock remove(FreeList::iterator block);

  std::map<std::byte*, Mapping> mappings_;
  FreeList free_;
  std::set<std::pair<Dim, std::byte*>> by_size_;
  Dim mapped_ = 0;
  Dim next_serial_ = 0;
  Dim cached_ = 0;
};

}  // namespace reel::detail::host
