#include "models/stack_inputs.hpp"

#include <algorithm>
#include <numeric>

#include "layers/checks.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel::nn::detail {
namespace {

void check_positions(const Tensor& x, const Tensor& positions) {
  check_optional("positions", positions, DType::i64, {{x.size(1)}, x.shape().first(2)});
}

/// The lengths of the sequences that are packed into each row of x.
std::vector<Dim> packed_lengths(const Tensor& x, const StackInputs& inputs) {
  require(inputs.cache == nullptr, "packed sequences cannot be given with a cache");
  return lengths_between(inputs.boundaries, x.size(1));
}

}  // namespace

void check_ids(const char* name, const Tensor& ids) {
  require(ids.dtype() == DType::i64 && ids.rank() == 2, "{} must be i64 [batch, length], not {} {}",
          name, ids.dtype(), ids.shape());
}

void check_stream(const Tensor& x, const StackOptions& options) {
  require(x.rank() == 3 && x.size(2) == options.dim, "input must be [batch, length, {}], not {}",
          options.dim, x.shape());
}

void check_inputs(const Tensor& x, const StackInputs& inputs, const StackOptions& options,
                  Dim seen) {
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
  if (inputs.boundaries.defined()) packed_lengths(x, inputs);
  if (const Tensor& rows = inputs.rows; rows.defined()) {
    require(rows.dtype() == DType::i64 && rows.rank() == 1, "rows must be i64 [k], not {} {}",
            rows.dtype(), rows.shape());
  }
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

Dim longest_sequence(const Tensor& x, const StackInputs& inputs) {
  if (inputs.boundaries.defined()) return std::ranges::max(packed_lengths(x, inputs));
  return x.size(1) + (inputs.cache != nullptr ? inputs.cache->length() : 0);
}

Tensor token_positions(const Tensor& x, const StackInputs& inputs) {
  check_positions(x, inputs.positions);
  if (inputs.positions.defined()) return inputs.positions;
  if (inputs.boundaries.defined()) {
    std::vector<Dim> positions;
    positions.reserve(x.size(1));
    for (const Dim length : packed_lengths(x, inputs)) {
      for (Dim position = 0; position < length; ++position) positions.push_back(position);
    }
    return to_device(from_values(positions), x.device());
  }
  const Dim seen = inputs.cache != nullptr ? inputs.cache->length() : 0;
  return arange(seen, seen + x.size(1), x.device());
}

}  // namespace reel::nn::detail
