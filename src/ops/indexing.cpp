#include "reel/ops/indexing.hpp"

#include "ops/gathering.hpp"
#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

void require_places(const Tensor& x, Dim axis, const Tensor& indices) {
  require(indices.rank() == x.rank(), "the indices {} must have as many axes as the input {}",
          indices.shape(), x.shape());
  bool fits = true;
  for (Dim other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || indices.shape()[other] <= x.shape()[other];
  }
  require(fits, "the indices {} must fit within the input {}, but for axis {}", indices.shape(),
          x.shape(), axis);
  require_same_device(indices, x, "the indices");
  require_indices(indices, x.shape()[axis], "the indices");
}

/// Rows of a constant table, which products may have packed. Any other way to them would unpack it,
/// or keep it from being packed. The result is not defined if x is no such table.
Tensor rows_of_packed(const Tensor& x, const Tensor& ids) {
  Storage& storage = *impl(x).storage;
  if (x.rank() != 2 || is_tracked(x) || fused(x) == nullptr || !storage.is_packable ||
      !x.is_contiguous() || size_of(x.dtype(), x.numel()) != storage.bytes) {
    return {};
  }
  const View table = storage.packable.as_it_is(x.shape(), x.dtype());
  if (!table.present) return {};
  const Tensor list = untracked_contiguous(untracked_reshape(ids, ids.numel()));
  Tensor rows = allocate({ids.numel(), x.size(1)}, x.options());
  return fused(x)->look_up(table, view(list), view(rows)) ? rows : Tensor();
}

/// A contiguous quantized tensor as u8.
Tensor bytes_of_rows(const Tensor& x) {
  const TensorImpl& self = impl(x);
  const Shape shape = with_size(self.shape, -1, size_of(self.dtype, self.shape[-1]));
  return make_tensor({self.storage, DType::u8, shape, contiguous_strides(shape),
                      size_of(self.dtype, self.offset)});
}

Tensor slices_at(const Tensor& x, Dim axis, const Tensor& indices, const char* role) {
  require_same_device(indices, x, role);
  require_indices(indices, x.shape()[axis], role);
  const Dim count = indices.numel();
  const Shape shape = join(join(x.shape().first(axis), indices.shape()), x.shape().from(axis + 1));
  if (Tensor rows = axis == 0 ? rows_of_packed(x, indices) : Tensor(); rows.defined()) {
    const Frame frame("gather", {});
    return reshape(record_constant(frame, std::move(rows), {x, indices}), shape);
  }
  if (is_quantized(x.dtype()) && axis < x.rank() - 1) {
    const Tensor bytes = slices_at(bytes_of_rows(untracked_contiguous(x)), axis, indices, role);
    return make_tensor({impl(bytes).storage, x.dtype(), shape, contiguous_strides(shape)});
  }
  const Tensor along_axis = reshape(indices, with_size(filled(x.rank(), 1), axis, count));
  const Tensor y = gathered(x, axis, expand(along_axis, with_size(x.shape(), axis, count)));
  return reshape(y, shape);
}

}  // namespace

Tensor gather(const Tensor& x, Dim axis, const Tensor& indices, Where where) {
  const Frame frame("gather", where);
  axis = resolve_axis(axis, x.shape());
  require_places(x, axis, indices);
  return gathered(x, axis, indices);
}

Tensor scatter_add(const Tensor& x, Dim axis, const Tensor& indices, const Tensor& source,
                   Where where) {
  const Frame frame("scatter_add", where);
  axis = resolve_axis(axis, x.shape());
  require_numeric(x);
  require_places(x, axis, indices);
  require(source.shape() == indices.shape(), "the source {} must have the indices' shape, {}",
          source.shape(), indices.shape());
  require_same_kind(source, x, "the source");
  return x + scattered(source, axis, indices, x.shape());
}

Tensor index_select(const Tensor& x, Dim axis, const Tensor& indices, Where where) {
  const Frame frame("index_select", where);
  return slices_at(x, resolve_axis(axis, x.shape()), indices, "the indices");
}

Tensor index_add(const Tensor& x, Dim axis, const Tensor& indices, const Tensor& source,
                 Where where) {
  const Frame frame("index_add", where);
  axis = resolve_axis(axis, x.shape());
  require_numeric(x);
  require(indices.rank() == 1, "the indices {} must have one axis", indices.shape());
  const Shape shape = with_size(x.shape(), axis, indices.numel());
  require(source.shape() == shape, "the source {} must be {}, to match input {} and {} indices",
          source.shape(), shape, x.shape(), indices.numel());
  require_same_kind(source, x, "the source");
  require_same_device(indices, x, "the indices");
  require_indices(indices, x.shape()[axis], "the indices");
  const Tensor along_axis =
      untracked_reshape(indices, with_size(filled(x.rank(), 1), axis, indices.numel()));
  Tensor y = untracked_copy(x, x.dtype());
  backend(y).scatter_add(view(source), axis, view(along_axis, shape), view(y));
  return record(frame, std::move(y), {.inputs = {x, source, indices}, .saved = {along_axis}},
                [axis](Backward& b) {
                  if (b.needs(1)) {
                    b.set(1, gathered(b.grad(), axis, broadcast(b.saved(0), b.input_shape(1))));
                  }
                  b.set(0, b.grad());
                });
}

Tensor embedding(const Tensor& ids, const Tensor& weight, const EmbeddingLookupOptions& options,
                 Where where) {
  const Frame frame("embedding", where);
  require(weight.rank() == 2, "the weight {} must be [count, dim]", weight.shape());
  const std::optional<Dim> padding = options.padding_index;
  require(!padding || (*padding >= 0 && *padding < weight.size(0)),
          "the padding index must be in [0, {}), not {}", weight.size(0), padding.value_or(0));
  Tensor rows = widened(slices_at(weight, 0, ids, "the ids"));
  if (!padding || !is_tracked(rows)) return rows;
  return reel::where(unsqueeze(ids == *padding, -1), detach(rows), rows);
}

Tensor one_hot(const Tensor& ids, Dim classes, DType dtype, Where where) {
  const Frame frame("one_hot", where);
  require_indices(ids, classes, "the ids");
  return cast(unsqueeze(ids, -1) == arange(0, classes, ids.device()), dtype);
}

}  // namespace reel
