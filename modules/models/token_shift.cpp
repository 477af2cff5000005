#include "models/token_shift.hpp"

#include "layers/checks.hpp"
#include "models/stack_inputs.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

ShiftInputs ShiftInputs::of(const Tensor& x, const StackInputs& inputs) {
  ShiftInputs result{.batch = x.size(0), .paged = inputs.paged};
  if (inputs.mask.defined()) result.real = unsqueeze(inputs.mask, -1);
  if (inputs.paged != nullptr) result.places = token_positions(x, inputs);
  if (inputs.boundaries.defined()) {
    const Tensor is_first = token_positions(x, {.boundaries = inputs.boundaries}) == 0;
    result.sequences = unsqueeze(cumsum(cast(is_first, DType::i64), 0), -1);
  }
  return result;
}

TokenShift::TokenShift(Dim dim, Dim reach, bool causal)
    : behind_(reach),
      ahead_(causal ? 0 : reach),
      width_(reach < dim ? dim / (ahead_ + 1 + reach) : 0) {
  require(width_ > 0, "shift_tokens {} leaves none of the {} channels for each offset", reach, dim);
}

Tensor TokenShift::operator()(const Tensor& x, const ShiftInputs& inputs) const {
  if (x.numel() == 0 && inputs.paged == nullptr) return x;
  const Dim dim = x.size(2);
  const Tensor rows = reshape(x, {inputs.batch, x.size(0) * x.size(1) / inputs.batch, dim});
  std::vector<Tensor> parts =
      inputs.paged != nullptr ? moved_in_pages(rows, inputs) : moved(rows, inputs);
  parts.push_back(slice(rows, 2, (ahead_ + 1 + behind_) * width_, dim));
  return reshape(concat(parts, 2), x.shape());
}

std::vector<Tensor> TokenShift::moved(const Tensor& x, const ShiftInputs& inputs) const {
  const Dim n = x.size(1);
  const Tensor real = inputs.real.defined() ? where(inputs.real, x, 0) : x;
  const bool continues = inputs.recent != nullptr && inputs.recent->defined();
  const Tensor line =
      continues ? concat({*inputs.recent, real}, 1) : pad(real, {{behind_, ahead_}, {0, 0}});
  if (inputs.recent != nullptr) *inputs.recent = clone(slice(line, 1, n, n + behind_));

  std::vector<Tensor> parts;
  for (Dim offset = -ahead_; offset <= behind_; ++offset) {
    const Dim channel = (offset + ahead_) * width_;
    const Dim start = behind_ - offset;
    Tensor part = offset == 0 ? x : slice(line, 1, start, start + n);
    part = slice(part, 2, channel, channel + width_);
    if (const Tensor& own = inputs.sequences; own.defined()) {
      const Tensor theirs = slice(pad(own, {{behind_, ahead_}, {0, 0}}), 0, start, start + n);
      part = where(theirs == own, part, 0);
    }
    parts.push_back(part);
  }
  return parts;
}

// The pages keep earlier tokens for attention alone. So each offset is a head whose values are its
// channels, and whose bias lets it see only the token at that distance.
std::vector<Tensor> TokenShift::moved_in_pages(const Tensor& x, const ShiftInputs& inputs) const {
  constexpr double unseen = -1e4;
  const Dim n = x.size(1);
  const Tensor offsets = unsqueeze(arange(1, behind_ + 1, x.device()), 1);
  const Tensor is_other = arange(-behind_, behind_ + 1, x.device()) != -offsets;
  const Tensor channels = slice(x, 2, width_, (behind_ + 1) * width_);
  const Tensor values = transpose(reshape(channels, {1, n, behind_, width_}), 1, 2);
  const Tensor blank = zeros({1, behind_, n, 1}, x.options());
  const Tensor earlier = inputs.paged->attend(
      blank, blank, values,
      {.window = behind_ + 1, .distance_bias = cast(is_other, x.dtype()) * unseen});
  const Tensor within = where(unsqueeze(inputs.places >= offsets, -1), earlier, 0);
  return {slice(x, 2, 0, width_), reel::flatten(transpose(within, 1, 2), 2, 3)};
}

}  // namespace reel::nn::detail
