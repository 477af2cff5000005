#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace reel::detail {

/// Finds the items of a vector by their keys' hashes, with open addressing. Unlike an
/// unordered_map, it allocates nothing for each item, which is most of the time to load a
/// tokenizer.
class HashIndex {
 public:
  /// The place of the item that has this hash and that `matches`, which is given places.
  template <class Matches>
  std::optional<std::uint32_t> find(std::uint64_t hash, const Matches& matches) const {
    const std::uint32_t tag = tag_of(hash);
    for (std::size_t i = tag & mask(); slots_[i].place != vacant; i = (i + 1) & mask()) {
      if (slots_[i].tag == tag && matches(slots_[i].place)) return slots_[i].place;
    }
    return std::nullopt;
  }

  /// Adds the vector's next item. Its key must be new.
  void push_back(std::uint64_t hash) {
    if (2 * (std::size_t{count_} + 1) > slots_.size()) {
      std::vector<Slot> old(2 * slots_.size());
      old.swap(slots_);
      for (const Slot slot : old) {
        if (slot.place != vacant) put(slot);
      }
    }
    put({tag_of(hash), count_++});
  }

 private:
  static constexpr std::uint32_t vacant = UINT32_MAX;

  struct Slot {
    std::uint32_t tag = 0;
    std::uint32_t place = vacant;
  };

  /// Fibonacci hashing spreads any bits of `hash`, so a number can be its own hash.
  static std::uint32_t tag_of(std::uint64_t hash) {
    return (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 >> 32;
  }

  std::size_t mask() const { return slots_.size() - 1; }

  void put(Slot slot) {
    std::size_t i = slot.tag & mask();
    while (slots_[i].place != vacant) i = (i + 1) & mask();
    slots_[i] = slot;
  }

  /// Their number is a power of two, and at least half are vacant.
  std::vector<Slot> slots_ = std::vector<Slot>(2);
  std::uint32_t count_ = 0;
};

}  // namespace reel::detail
