#include "ops/axis_map.hpp"

#include <algorithm>
#include <array>

#include "ops/support.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/views.hpp"

namespace reel::detail {
namespace {

/// The three tensors are those of an AxisMap. Swapping rows and columns gives the adjoint.
Tensor sparse_product(const Tensor& x, Dim axis, Dim outputs, const Tensor& rows,
                      const Tensor& columns, const Tensor& weights) {
  const Frame frame("sparse_product", {});
  const Shape shape = with_size(x.shape(), axis, outputs);
  if (FusedKernels* kernels = fused(x); kernels != nullptr && x.numel() > 0) {
    const Tensor source = untracked_reshape(untracked_contiguous(x), around_axis(x.shape(), axis));
    const std::array matrix{view(rows), view(columns), view(weights)};
    Tensor y = allocate(shape, x.options());
    if (kernels->sparse_product(view(source), matrix,
                                view(untracked_reshape(y, around_axis(shape, axis))))) {
      return reel::record(frame, std::move(y), {.inputs = {x}, .saved = {rows, columns, weights}},
                          [axis](Backward& b) {
                            b.set(0, sparse_product(b.grad(), axis, b.input_shape(0)[axis],
                                                    b.saved(1), b.saved(0), b.saved(2)));
                          });
    }
  }
  const Tensor along_axis = reshape(weights, with_size(filled(x.rank(), 1), axis, rows.numel()));
  return index_add(zeros(shape, x.options()), axis, rows,
                   index_select(x, axis, columns) * along_axis);
}

Tensor map_axis(const Tensor& x, Dim axis, const AxisMap& map) {
  const auto on_device = [&](const Tensor& values) { return to_device(values, x.device()); };
  return sparse_product(x, axis, map.outputs, on_device(from_values(map.rows)),
                        on_device(from_values(map.columns)),
                        on_device(cast(from_values(map.weights), x.dtype())));
}

}  // namespace

Tensor map_last_axes(const Tensor& x, const std::vector<AxisMap>& maps) {
  const Dim first = x.rank() - std::ssize(maps);
  // The last axis is the slowest to map, so its turn comes when the tensor is smallest.
  const bool grows = maps.size() > 1 && maps[maps.size() - 2].outputs > x.size(-2);
  Tensor y = x;
  for (Dim turn = 0; turn < std::ssize(maps); ++turn) {
    const Dim index = grows ? std::ssize(maps) - 1 - turn : turn;
    y = map_axis(y, first + index, maps[static_cast<std::size_t>(index)]);
  }
  return y;
}

void require_spatial(const Tensor& x, const Shape& sizes, const char* role) {
  const auto fits = [](Dim size) { return size > 0 && size < Dim{1} << 31; };
  require(!sizes.empty() && sizes.size() <= 3 && std::all_of(sizes.begin(), sizes.end(), fits),
          "{} {} must have 1, 2 or 3 entries, each at least 1 and less than 2^31", role, sizes);
  require(x.rank() == sizes.size() + 2,
          "input {} must be [batch, channels] and one axis for each entry of {} {}", x.shape(),
          role, sizes);
  require(std::all_of(x.shape().begin() + 2, x.shape().end(), fits),
          "each spatial size of input {} must be at least 1 and less than 2^31", x.shape());
}

}  // namespace reel::detail
