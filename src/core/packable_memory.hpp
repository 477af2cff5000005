#pragma once

#include <memory>

#include "core/backend.hpp"

namespace reel::detail {

/// A Packing is an order of a weight's elements that only a back end's products can read.
/// `plain` is the contiguous weight [out, in].
struct Packing {
  Dim (*bytes)(const Shape& shape, DType dtype);
  void (*pack)(const View& plain, std::byte* packed);
  void (*unpack)(const std::byte* packed, const View& plain);
  /// A weight is packed once so many products in a row have read it.
  Dim patience = 8;
};

/// The memory of a storage that is large enough to be a weight worth packing. It holds the values
/// once, either plain or packed. Products pack it when they alone have read it several times in a
/// row, and any other use makes it plain again. Each change is a move to a new block, and a View
/// holds the block that it was given, so threads may read while another moves it.
class PackableMemory {
 public:
  static constexpr Dim least_bytes = Dim{1} << 16;

  PackableMemory() = default;
  explicit PackableMemory(std::shared_ptr<std::byte> block) { state_.block = std::move(block); }

  std::shared_ptr<std::byte> plain(Backend& backend);
  /// From now on the plain block stays where it is, for a pointer that no View holds.
  void pin();

  /// For a product that can read `packing`, and whose weight [out, in] is all of this memory. The
  /// result has a packing if the weight is in it now. Only a use that `gains` leads to packing.
  View for_product(Backend& backend, const Shape& shape, DType dtype, const Packing& packing,
                   bool gains);
  /// The same weight, in whichever form it has now. It is absent if that is of another shape.
  View as_it_is(const Shape& shape, DType dtype) const;

 private:
  struct State {
    std::shared_ptr<std::byte> block;
    /// It is null while the block is plain. The next two are the packed weight's.
    const Packing* packing = nullptr;
    Dim rows = 0, columns = 0;
    DType dtype = DType::f32;
  };

  /// Does nothing if another thread has moved or pinned the memory since `before`.
  void replace(const State& before, State after);
  State unpacked(Backend& backend, State state);

  State state_;
  /// The products since any other use, and a factor on the number that it takes to pack.
  Dim products_ = 0;
  Dim patience_ = 1;
  bool is_pinned_ = false;
};

/// Returns a block of the back end's memory that frees itself.
std::shared_ptr<std::byte> shared_block(Backend& backend, Dim bytes);

}  // namespace reel::detail
