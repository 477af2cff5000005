#include "reel/ops/indexing.hpp"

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

// `gathered` and `scattered` are each other's adjoints. Their callers have checked the indices.

Tensor gathered(const Tensor& x, Dim axis, const Tensor& indices);

Tensor scattered(const Tensor& source, Dim axis, const Tensor& indices, const Shape& shape) {
  const Frame frame("scatter", {});
  Tensor y = zeros(shape, source.options());
  backend(y).scatter_add(view(source), axis, view(indices), view(y));
  return record(frame, std::move(y), {.inputs = {source, indices}, .saved = {indices}},
                [axis](Backward& b) { b.set(0, gathered(b.grad(), axis, b.saved(0))); });
}

Tensor gathered(const Tensor& x, Dim axis, const Tensor& indices) {
  const Frame frame("gather", {});
  Tensor y = allocate(indices.shape(), x.options());
  backend(y).gather(view(x), axis, view(indices), view(y));
  return record(frame, std::move(y), {.inputs = {x, indices}, .saved = {indices}},
                [axis](Backward& b) {
                  if (const Tensor total = running_total(b, 0); total.defined()) {
                    backend(total).scatter_add(view(b.grad()), axis, view(b.saved(0)), view(total));
                  } else {
                    b.set(0, scattered(b.grad(), axis, b.saved(0), b.input_shape(0)));
                  }
                });
}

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

Tensor slices_at(const Tensor& x, Dim axis, const Tensor& indices, const char* role) {
  require_same_device(indices, x, role);
  require_indices(indices, x.shape()[axis], role);
  const Dim count = indices.numel();
  const Tensor along_axis = reshape(indices, with_size(filled(x.rank(), 1), axis, count));
  const Tensor y = gathered(x, axis, expand(along_axis, with_size(x.shape(), axis, count)));
  return reshape(y, join(join(x.shape().first(axis), indices.shape()), x.shape().from(axis + 1)));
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
