#include "models/stack_inputs.hpp"

#include <algorithm>

#include "layers/checks.hpp"
#include "reel/ops/factories.hpp"

namespace reel::nn::detail {
namespace {

/// If x is given, it must have one of `shapes`.
void check_optional(const char* name, const Tensor& x, DType dtype,
                    std::initializer_list<Shape> shapes) {
  if (!x.defined() ||
      (x.dtype() == dtype && std::find(shapes.begin(), shapes.end(), x.shape()) != shapes.end())) {
    return;
  }
  std::string choices;
  for (const Shape& shape : shapes) choices += (choices.empty() ? "" : " or ") + to_string(shape);
  refuse("{} must be {} {}, not {} {}", name, dtype, choices, x.dtype(), x.shape());
}

void check_positions(const Tensor& x, const Tensor& positions) {
  check_optional("positions", positions, DType::i64, {{x.size(1)}, x.shape().first(2)});
}

}  // namespace

void check_ids(const char* name, const Tensor& ids) {
  require(ids.dtype() == DType::i64 && ids.rank() == 2, "{} must be i64 [batch, length], not {} {}",
          name, ids.dtype(), ids.shape());
}

void check_inputs(const Tensor& x, const StackInputs& inputs, const StackOptions& options,
                  Dim seen) {
  require(x.rank() == 3 && x.size(2) == options.dim, "input must be [batch, length, {}], not {}",
          options.dim, x.shape());
  const Dim batch = x.size(0);
  const Dim n = x.size(1);
  const Dim m = seen + n;
  if (inputs.mask.defined() && n != batch) {
    require(inputs.mask.shape() != Shape{n, m},
            "mask must be bool [{}, {}], false at padding; give queries by keys as allow", batch,
            n);
  }
  check_optional("mask", inputs.mask, DType::boolean, {{batch, n}});
  check_optional("allow", inputs.allow, DType::boolean,
                 {{n, m}, {batch, n, m}, {batch, 1, n, m}, {batch, options.heads, n, m}});
  check_positions(x, inputs.positions);
}

void check_context(const Tensor& x, const StackInputs& inputs, const StackOptions& options) {
  const Tensor& context = inputs.context;
  if (!options.cross_attend) {
    require(!context.defined() && !inputs.context_mask.defined(),
            "the context would be ignored, as cross_attend is not set");
    return;
  }
  require(context.defined(), "cross-attention needs a context");
  require(
      context.rank() == 3 && context.size(0) == x.size(0) && context.size(2) == options.context_dim,
      "context must be [{}, length, {}], not {}", x.size(0), options.context_dim, context.shape());
  check_optional("context_mask", inputs.context_mask, DType::boolean, {context.shape().first(2)});
}

Tensor token_positions(const Tensor& x, const StackInputs& inputs) {
  check_positions(x, inputs.positions);
  if (inputs.positions.defined()) return inputs.positions;
  const Dim seen = inputs.cache != nullptr ? inputs.cache->length() : 0;
  return arange(seen, seen + x.size(1), x.device());
}

}  // namespace reel::nn::detail
