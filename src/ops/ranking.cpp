#include "reel/ops/ranking.hpp"

#include "ops/support.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

Tensor places_of_largest(const Frame& frame, const Tensor& x, Dim k, Dim axis) {
  require(k >= 0 && k <= x.size(axis), "cannot take {} elements along axis {} of shape {}", k, axis,
          x.shape());
  const Shape around = around_axis(x.shape(), resolve_axis(axis, x.shape()));
  const Tensor places = allocate(with_size(around, 1, k), {DType::i64, x.device()});
  backend(x).top_k(view(untracked_reshape(x, around)), view(places));
  return record_constant(frame, untracked_reshape(places, with_size(x.shape(), axis, k)), {x});
}

}  // namespace

Tensor argmax(const Tensor& x, Dim axis, Where where) {
  const Frame frame("argmax", where);
  return squeeze(places_of_largest(frame, x, 1, axis), axis);
}

TopK topk(const Tensor& x, Dim k, Dim axis, Where where) {
  const Frame frame("topk", where);
  const Tensor places = places_of_largest(frame, x, k, axis);
  return {gather(x, axis, places), places};
}

}  // namespace reel
