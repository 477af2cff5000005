#include "reel/ops/ranking.hpp"

#include "ops/gathering.hpp"
#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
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

Tensor sorted_places(const Frame& frame, const Tensor& x, Dim axis, SortOptions options) {
  const Dim length = x.size(axis);
  if (options.descending) return places_of_largest(frame, x, length, axis);
  // Reversing twice leaves equal elements in their order.
  return length - 1 - flip(places_of_largest(frame, flip(alias(x), axis), length, axis), axis);
}

}  // namespace

Tensor argmax(const Tensor& x, Dim axis, Where where) {
  const Frame frame("argmax", where);
  return squeeze(places_of_largest(frame, x, 1, axis), axis);
}

Tensor argmin(const Tensor& x, Dim axis, Where where) {
  const Frame frame("argmin", where);
  if (x.dtype() == DType::boolean) return argmax(~x, axis);
  // Unlike negation, this reverses the order of every integer. It would round a floating number.
  if (x.dtype() == DType::i64) return argmax(-1 - x, axis);
  const ModeGuard unchecked(modes().anomalies, false);
  return argmax(-alias(x), axis);
}

TopK topk(const Tensor& x, Dim k, Dim axis, Where where) {
  const Frame frame("topk", where);
  const Tensor places = places_of_largest(frame, x, k, axis);
  return {gathered(x, resolve_axis(axis, x.shape()), places), places};
}

TopK sort(const Tensor& x, Dim axis, SortOptions options, Where where) {
  const Frame frame("sort", where);
  const Tensor places = sorted_places(frame, x, axis, options);
  return {gathered(x, resolve_axis(axis, x.shape()), places), places};
}

Tensor argsort(const Tensor& x, Dim axis, SortOptions options, Where where) {
  const Frame frame("argsort", where);
  return sorted_places(frame, x, axis, options);
}

}  // namespace reel
