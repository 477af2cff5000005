#include "models/token_models.hpp"

#include "layers/checks.hpp"
#include "models/stack_inputs.hpp"
#include "reel/ops/arithmetic.hpp"

namespace reel::nn::detail {

std::optional<Embedding> position_table(const Scope& scope, Dim max_length, Dim dim, Where where) {
  if (max_length == 0) return std::nullopt;
  return Embedding(scope, max_length, dim, {}, where);
}

Tensor rows_or_embeddings(const char* name, const Embedding& table, const Tensor& ids) {
  if (!is_floating(ids.dtype()) || ids.rank() != 3) {
    check_ids(name, ids);
    return table(ids);
  }
  const DType dtype = table.scope().options().dtype;
  require(ids.dtype() == dtype && ids.size(2) == table.weight().size(1),
          "embeddings in place of {} must be {} [batch, length, {}], not {} {}", name, dtype,
          table.weight().size(1), ids.dtype(), ids.shape());
  return ids;
}

Tensor learned_positions(const Embedding& table, const Tensor& ids, const StackInputs& inputs,
                         Dim offset) {
  const Dim max_length = table.weight().size(0) - offset;
  const Dim length = longest_sequence(ids, inputs);
  require(inputs.positions.defined() || length <= max_length,
          "{} tokens are more than max_length {}", length, max_length);
  const Tensor positions = token_positions(ids, inputs);
  return table(offset > 0 ? positions + offset : positions);
}

}  // namespace reel::nn::detail
