// The ops of indexing.hpp whose result is as long as a mask has true elements.
#include "ops/gathering.hpp"
#include "ops/support.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// The row-major places of the true elements. `top_k` is a stable sort, which puts them first.
Tensor true_places(const Tensor& mask) {
  const Tensor line = untracked_reshape(mask, {1, mask.numel(), 1});
  const Tensor places = allocate({1, sum(line).item<Dim>(), 1}, {DType::i64, mask.device()});
  backend(mask).top_k(view(line), view(places));
  return untracked_reshape(places, places.numel());
}

void require_mask(const Tensor& mask, const Tensor& x) {
  require_dtype(mask, DType::boolean, "the mask");
  require_same_device(mask, x, "the mask");
}

}  // namespace

Tensor nonzero(const Tensor& x, Where where) {
  const Frame frame("nonzero", where);
  const Tensor places = true_places(x.dtype() == DType::boolean ? x : x != 0);
  const Tensor coordinates = allocate({x.rank(), places.numel()}, places.options());
  const auto row = [&](Dim axis) { return view(select(coordinates, 0, axis)); };
  // Each axis takes its remainder, and leaves the quotient in the first row for the one before.
  View rest = view(places);
  for (Dim axis = x.rank() - 1; axis > 0; --axis) {
    const Tensor size = full({}, x.size(axis), places.options());
    backend(x).binary(Binary::remainder, rest, view(size, places.shape()), row(axis));
    backend(x).binary(Binary::floor_divide, rest, view(size, places.shape()), row(0));
    rest = row(0);
  }
  if (x.rank() == 1) backend(x).copy(rest, row(0));
  return transpose(coordinates);
}

Tensor masked_select(const Tensor& x, const Tensor& mask, Where where) {
  const Frame frame("masked_select", where);
  require_mask(mask, x);
  const Shape shape = broadcast_shapes(x.shape(), mask.shape());
  return gathered(flatten(expand(x, shape)), 0, true_places(broadcast(mask, shape)));
}

Tensor masked_rows(const Tensor& x, const Tensor& mask, Where where) {
  const Frame frame("masked_rows", where);
  require_mask(mask, x);
  require(mask.rank() <= x.rank() && x.shape().first(mask.rank()) == mask.shape(),
          "input {} must start with the shape of the mask, {}", x.shape(), mask.shape());
  return index_select(reshape(x, join(mask.numel(), x.shape().from(mask.rank()))), 0,
                      true_places(mask));
}

}  // namespace reel
