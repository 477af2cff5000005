#include "ops/gathering.hpp"

#include "ops/support.hpp"
#include "reel/ops/factories.hpp"

namespace reel::detail {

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

}  // namespace reel::detail
