#include "core/tensor_impl.hpp"

#include <algorithm>
#include <vector>

#include "core/layout.hpp"
#include "core/require.hpp"

namespace reel::detail {
namespace {

Shape broadcast_strides(const TensorImpl& x, const Shape& shape) {
  Shape strides = shape;
  for (Dim axis = -shape.size(); axis < 0; ++axis) {
    const bool own = -axis <= x.shape.size() && x.shape[axis] == shape[axis];
    strides[axis] = own ? x.strides[axis] : 0;
  }
  return strides;
}

}  // namespace

Tensor make_tensor(TensorImpl&& contents) {
  Tensor tensor;
  Access::impl(tensor) = std::make_shared<TensorImpl>(std::move(contents));
  return tensor;
}

Tensor allocate(const Shape& shape, const TensorOptions& options) {
  Dim bytes = 0;
  const DTypeTraits& row = traits_of(options.dtype);
  require(row.block == 1 || (!shape.empty() && shape[-1] % row.block == 0),
          "the last axis of a {} tensor must be a multiple of {}, unlike that of {}", options.dtype,
          row.block, shape);
  const Dim blocks = row.block == 1 ? shape.numel() : shape.numel() / row.block;
  require(!__builtin_mul_overflow(blocks, row.bytes, &bytes),
          "shape {} needs more bytes than 64 bits can count", shape);
  const bool is_packable = row.block > 1 || bytes >= PackableMemory::least_bytes;
  return make_tensor(
      {std::make_shared<Storage>(Access::backend(options.device), bytes, is_packable),
       options.dtype, shape, contiguous_strides(shape)});
}

Tensor allocate_in_order_of(const Tensor& x, const Shape& shape) {
  std::vector<Dim> innermost_first;
  for (Dim axis = shape.size() - 2; axis >= 0; --axis) innermost_first.push_back(axis);
  std::stable_sort(innermost_first.begin(), innermost_first.end(),
                   [&](Dim a, Dim b) { return x.strides()[a] < x.strides()[b]; });
  Tensor y = allocate(shape, x.options());
  Dim stride = std::max<Dim>(shape[-1], 1);
  for (const Dim axis : innermost_first) {
    impl(y).strides[axis] = stride;
    stride *= std::max<Dim>(shape[axis], 1);
  }
  return y;
}

View view(const Tensor& x) {
  if (!x.defined()) return {};
  const TensorImpl& self = impl(x);
  Storage& storage = *self.storage;
  View result{storage.data, self.dtype, self.shape, self.strides, true};
  if (storage.is_packable) {
    result.hold = storage.packable.plain(storage.backend);
    result.data = result.hold.get();
  }
  result.data += size_of(self.dtype, self.offset);
  return result;
}

View view(const Tensor& x, const Shape& shape) {
  View result = view(x);
  if (result.present && result.shape != shape) {
    result.shape = shape;
    result.strides = broadcast_strides(impl(x), shape);
  }
  return result;
}

Tensor alias(const Tensor& x) { return alias(x, x.shape(), x.strides()); }

Tensor alias(const Tensor& x, const Shape& shape, const Shape& strides, Dim shift) {
  const TensorImpl& self = impl(x);
  // An empty view starts at the front, so that no pointer leaves its block.
  const Dim offset = shape.numel() == 0 ? 0 : self.offset + shift;
  if (const Dim block = block_length(self.dtype); block > 1) {
    require(offset % block == 0 && block_axis(shape, strides, block),
            "a view {} would cut the blocks of {} elements in which {} is stored; cast it to f32",
            shape, block, self.dtype);
  }
  return make_tensor({self.storage, self.dtype, shape, strides, offset});
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  return alias(x, shape, broadcast_strides(impl(x), shape));
}

Tensor untracked_slice(const Tensor& x, Dim axis, Dim start, Dim length) {
  return alias(x, with_size(x.shape(), axis, length), x.strides(), start * x.strides()[axis]);
}

Tensor untracked_copy(const Tensor& x, DType dtype) {
  Tensor y = allocate(x.shape(), {dtype, x.device()});
  backend(x).copy(view(x), view(y));
  return y;
}

Tensor untracked_contiguous(const Tensor& x) {
  if (!x.defined()) return x;
  return x.is_contiguous() ? alias(x) : untracked_copy(x, x.dtype());
}

Tensor untracked_reshape(const Tensor& x, const Shape& shape) {
  if (!x.defined()) return x;
  const std::optional<Shape> strides = reshaped_strides(x.shape(), x.strides(), shape);
  return strides ? alias(x, shape, *strides)
                 : alias(untracked_contiguous(x), shape, contiguous_strides(shape));
}

Tensor as_rows(const Tensor& x, const Shape& shape) {
  Tensor rows = untracked_reshape(x, shape);
  return !x.defined() || shape[-1] == 1 || rows.strides()[-1] == 1 ? rows
                                                                   : untracked_contiguous(rows);
}

bool is_sole_owner(const Tensor& x) {
  const TensorImpl& self = impl(x);
  return Access::impl(x).use_count() == 1 && self.storage.use_count() == 1 && self.storage->owned &&
         self.storage->rounded == nullptr && !repeats_elements(self.shape, self.strides);
}

}  // namespace reel::detail
