#include "cpu/memory/pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "core/view.hpp"

namespace reel::detail::host {
namespace {

constexpr Dim huge_page = Dim{2} << 20;
constexpr Dim least_mapping = Dim{64} << 20;
constexpr Dim least_first_fit = Dim{32} << 20;
constexpr Dim most_growth = Dim{1} << 30;

Dim padding_to(const std::byte* address, Dim alignment) {
  const auto at = static_cast<Dim>(reinterpret_cast<std::uintptr_t>(address));
  return round_up(at, alignment) - at;
}

/// The mapping is aligned to huge pages, which spare a large tensor most of its TLB misses.
std::byte* map_memory(Dim bytes) {
  void* mapped = mmap(nullptr, static_cast<std::size_t>(bytes + huge_page), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const Dim head = padding_to(static_cast<std::byte*>(mapped), huge_page);
  std::byte* start = static_cast<std::byte*>(mapped) + head;
  if (head > 0) munmap(mapped, static_cast<std::size_t>(head));
  munmap(start + bytes, static_cast<std::size_t>(huge_page - head));
#ifdef MADV_HUGEPAGE
  madvise(start, static_cast<std::size_t>(bytes), MADV_HUGEPAGE);
#endif
  return start;
}

void drop_pages(std::byte* start, Dim bytes) {
  const Dim page = sysconf(_SC_PAGESIZE);
  const Dim head = padding_to(start, page);
  const Dim whole = (bytes - head) / page * page;
  if (whole > 0) madvise(start + head, static_cast<std::size_t>(whole), MADV_DONTNEED);
}

}  // namespace

// A small block takes the best fit, which is quick to find. A large one takes the first fit, in the
// oldest mapping. That leaves the fewest pages touched when a step's sizes differ widely.
std::byte* Pool::find_fit(Dim bytes) const {
  auto fit = by_size_.lower_bound({bytes, nullptr});
  if (fit == by_size_.end()) return nullptr;
  if (bytes < least_first_fit) return fit->second;
  const auto place = [&](const auto& block) {
    return std::pair(std::prev(mappings_.upper_bound(block.second))->second.serial, block.second);
  };
  return std::ranges::min_element(fit, by_size_.end(), {}, place)->second;
}

std::byte* Pool::take(Dim bytes) {
  std::byte* start = find_fit(bytes);
  if (start == nullptr) {
    if (!grow(bytes)) return nullptr;
    start = find_fit(bytes);
  }
  const FreeBlock block = remove(free_.find(start));
  if (block.bytes > bytes) {
    insert(start + bytes, {block.bytes - bytes, std::max<Dim>(block.cached - bytes, 0)});
  }
  return start;
}

void Pool::give(std::byte* data, Dim bytes) {
  FreeBlock joined{bytes, bytes};
  const auto absorb = [&](FreeList::iterator neighbour) {
    const FreeBlock block = remove(neighbour);
    joined = {joined.bytes + block.bytes, joined.cached + block.cached};
  };
  if (const auto next = free_.find(data + bytes);
      next != free_.end() && !mappings_.contains(next->first)) {
    absorb(next);
  }
  if (auto previous = free_.lower_bound(data); previous != free_.begin()) {
    --previous;
    if (previous->first + previous->second.bytes == data && !mappings_.contains(data)) {
      data = previous->first;
      absorb(previous);
    }
  }
  insert(data, joined);
}

void Pool::trim(Dim limit) {
  // A free block does not know where its written bytes lie, so `take` may leave some uncounted.
  const bool all = limit == 0;
  for (auto next = by_size_.end(); (all || cached_ > limit) && next != by_size_.begin();) {
    const auto [bytes, start] = *std::prev(next);
    const auto block = free_.find(start);
    if (const auto mapping = mappings_.find(start);
        mapping != mappings_.end() && mapping->second.bytes == bytes) {
      remove(block);
      mappings_.erase(mapping);
      mapped_ -= bytes;
      munmap(start, static_cast<std::size_t>(bytes));
    } else {
      if (all || block->second.cached > 0) drop_pages(start, bytes);
      cached_ -= std::exchange(block->second.cached, 0);
      --next;
    }
  }
}

bool Pool::grow(Dim bytes) {
  // Pages that are never touched cost nothing, and few mappings leave few odd ends.
  const Dim needed = round_up(bytes, huge_page);
  Dim size = std::max(needed, std::clamp(mapped_, least_mapping, most_growth));
  std::byte* start = map_memory(size);
  if (start == nullptr) {
    trim(0);
    size = needed;
    start = map_memory(size);
  }
  if (start == nullptr) return false;
  mappings_.emplace(start, Mapping{size, next_serial_++});
  mapped_ += size;
  insert(start, {size, 0});
  return true;
}

void Pool::insert(std::byte* start, FreeBlock block) {
  free_.emplace(start, block);
  by_size_.emplace(block.bytes, start);
  cached_ += block.cached;
}

Pool::FreeBlock Pool::remove(FreeList::iterator block) {
  const auto [start, removed] = *block;
  free_.erase(block);
  by_size_.erase({removed.bytes, start});
  cached_ -= removed.cached;
  return removed;
}

}  // namespace reel::detail::host
