#include "optim/coded_moments.hpp"

#include <cmath>

#include "core/view.hpp"
#include "dtypes/moment_codes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::detail {
namespace {

bool has_signed_codes(const Tensor& codes) {
  return codes.dtype() == DType::i8 || codes.dtype() == DType::i16;
}

double largest_code(const Tensor& codes) {
  return std::exp2(8 * size_of(codes.dtype()) - (has_signed_codes(codes) ? 1 : 0)) - 1;
}

/// Returns [blocks, moment_block], with zeros after the last element.
Tensor as_moment_blocks(const Tensor& x) {
  const Dim spare = round_up(x.numel(), moment_block) - x.numel();
  return reshape(pad(reshape(x, {-1}), {{.after = spare}}), {-1, moment_block});
}

Tensor from_moment_blocks(const Tensor& blocks, const Shape& shape) {
  return reshape(slice(reshape(blocks, {-1}), 0, 0, shape.numel()), shape);
}

}  // namespace

Tensor decoded_moment(const Tensor& codes, const Tensor& units) {
  const Tensor code = as_moment_blocks(cast(codes, DType::f32));
  const double levels = largest_code(codes);
  return from_moment_blocks(code * abs(code) * (unsqueeze(units, 1) / (levels * levels)),
                            codes.shape());
}

void encode_moment(const Tensor& values, const Tensor& noise, const Tensor& codes,
                   const Tensor& units) {
  const Tensor blocks = as_moment_blocks(values);
  const Tensor unit = max(abs(blocks), {1}, {.keep_dims = true});
  const double levels = largest_code(codes);
  const Tensor factor = where(unit > 0, levels / sqrt(unit), 0);
  const Tensor size = minimum(sqrt(abs(blocks)) * factor + noise, levels);
  const Tensor code = has_signed_codes(codes) ? size * sign(blocks) : maximum(size, sign(blocks));
  assign(codes, cast(from_moment_blocks(code, codes.shape()), codes.dtype()));
  assign(units, reshape(unit, {-1}));
}

}  // namespace reel::detail
