#include "ops/rounded_copy.hpp"

#include "core/layout.hpp"
#include "core/lifetime.hpp"
#include "core/tensor_impl.hpp"

namespace reel::detail {
namespace {

/// Threads may share a parameter.
constinit std::mutex rounded_mutex;
const HeldAcrossFork<rounded_mutex> rounded_across_fork;

bool may_keep_copy(const Tensor& x) {
  const TensorImpl& self = impl(x);
  return self.storage->owned && !self.storage->exposed &&
         size_of(self.dtype, x.numel()) == self.storage->bytes &&
         !repeats_elements(self.shape, self.strides);
}

Tensor laid_out_like(const Tensor& x, std::shared_ptr<Storage> copy) {
  return make_tensor({std::move(copy), DType::bf16, x.shape(), x.strides(), impl(x).offset});
}

}  // namespace

Tensor current_rounded_copy(const Tensor& x) {
  const Storage& storage = *impl(x).storage;
  std::unique_lock lock(rounded_mutex);
  if (!storage.rounded || storage.rounded_version != storage.version || storage.exposed) return {};
  std::shared_ptr<Storage> copy = storage.rounded;
  lock.unlock();
  return laid_out_like(x, std::move(copy));
}

Tensor rounded_copy(const Tensor& x) {
  if (Tensor copy = current_rounded_copy(x); copy.defined()) return copy;
  if (!may_keep_copy(x)) return {};
  const Tensor all = untracked_copy(alias(x, {x.numel()}, {1}, -impl(x).offset), DType::bf16);
  mark_refreshed(x, all);
  return laid_out_like(x, impl(all).storage);
}

Tensor rounded_copy_to_refresh(const Tensor& x) {
  return may_keep_copy(x) ? current_rounded_copy(x) : Tensor();
}

void mark_refreshed(const Tensor& x, const Tensor& copy) {
  if (!copy.defined()) return;
  mark_written(copy);
  // The old copy is freed after the lock is let go, as freeing takes another.
  std::shared_ptr<Storage> other = impl(copy).storage;
  const std::lock_guard lock(rounded_mutex);
  impl(x).storage->rounded.swap(other);
  impl(x).storage->rounded_version = version(x);
}

}  // namespace reel::detail
