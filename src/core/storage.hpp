#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/packable_memory.hpp"

namespace reel::detail {

/// A block of a back end's memory, shared by a tensor and its views.
struct Storage {
  Storage(Backend& backend, Dim bytes, bool is_packable = false)
      : backend(backend),
        data(is_packable ? nullptr : backend.allocate(bytes)),
        packable(is_packable ? shared_block(backend, bytes) : nullptr),
        is_packable(is_packable),
        bytes(bytes),
        owned(true) {}
  /// Over the caller's memory.
  Storage(Backend& backend, std::byte* data) : backend(backend), data(data) {}
  /// Over a private mapping of a file, which it takes over.
  Storage(Backend& backend, std::shared_ptr<std::byte> mapping, Dim bytes)
      : backend(backend),
        packable(std::move(mapping)),
        is_packable(true),
        bytes(bytes),
        owned(true) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (owned && !is_packable) backend.release(data, bytes);
  }

  static std::uint64_t next_serial() {
    static std::atomic<std::uint64_t> count{0};
    return count.fetch_add(1, std::memory_order_relaxed);
  }

  Backend& backend;
  /// The memory is at `data` unless it is packable. `view` reaches both kinds.
  std::byte* const data = nullptr;
  PackableMemory packable;
  const bool is_packable = false;
  const Dim bytes = 0;
  /// Whether no other storage can lie over the same memory.
  const bool owned = false;
  /// Rises with each write, so that backward can tell that a saved tensor has changed.
  std::atomic<Dim> version{0};
  /// Whether a variable has been made over it. Writing to one is an update, not a step of a graph.
  std::atomic<bool> holds_variable{false};
  /// Whether the user has been given a pointer to write through, which `version` does not follow.
  std::atomic<bool> exposed{false};
  /// Whether it holds running statistics that have moved since they were last averaged.
  std::atomic<bool> has_drifted{false};
  /// A bf16 copy of all of it, as it was at `rounded_version`. See rounded_copy.hpp.
  std::shared_ptr<Storage> rounded;
  Dim rounded_version = 0;
  /// Later storage has a higher serial.
  const std::uint64_t serial = next_serial();
};

}  // namespace reel::detail
