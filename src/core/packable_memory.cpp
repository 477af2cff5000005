#include "core/packable_memory.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "core/lifetime.hpp"
#include "reel/error.hpp"

namespace reel::detail {
namespace {

/// Nothing is allocated, copied or freed under it.
constinit std::mutex packing_mutex;
const HeldAcrossFork<packing_mutex> packing_across_fork;

View weight_in(const std::shared_ptr<std::byte>& block, const Shape& shape, DType dtype,
               const Packing* packing = nullptr) {
  return {block.get(), dtype, shape, contiguous_strides(shape), true, block, packing};
}

}  // namespace

std::shared_ptr<std::byte> shared_block(Backend& backend, Dim bytes) {
  return {backend.allocate(bytes),
          [&backend, bytes](std::byte* data) { backend.release(data, bytes); }};
}

void PackableMemory::replace(const State& before, State after) {
  const std::lock_guard lock(packing_mutex);
  if (state_.block != before.block || (is_pinned_ && after.packing != nullptr)) return;
  // A weight that is wanted both ways waits longer each time, so the moves soon stop.
  if (after.packing == nullptr) patience_ = std::min(patience_ * 4, Dim{1} << 40);
  products_ = 0;
  std::swap(state_, after);
}

PackableMemory::State PackableMemory::unpacked(Backend& backend, State state) {
  while (state.packing != nullptr) {
    const Shape shape{state.rows, state.columns};
    const auto block = shared_block(backend, size_of(state.dtype, shape.numel()));
    state.packing->unpack(state.block.get(), weight_in(block, shape, state.dtype));
    replace(state, {block});
    const State old = std::move(state);
    const std::lock_guard lock(packing_mutex);
    state = state_;
  }
  return state;
}

std::shared_ptr<std::byte> PackableMemory::plain(Backend& backend) {
  std::unique_lock lock(packing_mutex);
  products_ = 0;
  if (state_.packing == nullptr) return state_.block;
  State state = state_;
  lock.unlock();
  return unpacked(backend, std::move(state)).block;
}

void PackableMemory::pin() {
  const std::lock_guard lock(packing_mutex);
  is_pinned_ = true;
}

View PackableMemory::as_it_is(const Shape& shape, DType dtype) const {
  const std::lock_guard lock(packing_mutex);
  if (state_.packing != nullptr && state_.rows != shape[0]) return {};
  return weight_in(state_.block, shape, dtype, state_.packing);
}

View PackableMemory::for_product(Backend& backend, const Shape& shape, DType dtype,
                                 const Packing& packing, bool gains) {
  std::unique_lock lock(packing_mutex);
  const State state = state_;
  const bool is_due = state.packing == nullptr && gains && !is_pinned_ &&
                      ++products_ == patience_ * packing.patience;
  lock.unlock();
  if (state.packing == &packing && state.rows == shape[0]) {
    return weight_in(state.block, shape, dtype, &packing);
  }
  View plain = weight_in(unpacked(backend, state).block, shape, dtype);
  if (!is_due) return plain;

  std::shared_ptr<std::byte> block;
  try {
    block = shared_block(backend, packing.bytes(shape, dtype));
  } catch (const Error&) {
    // The product needs no packing, so a lack of memory for it is no failure.
    return plain;
  }
  packing.pack(plain, block.get());
  replace(state, {block, &packing, shape[0], shape[1], dtype});
  return weight_in(block, shape, dtype, &packing);
}

}  // namespace reel::detail
