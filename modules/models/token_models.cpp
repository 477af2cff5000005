#include "models/token_models.hpp"

#include "layers/checks.hpp"
#include "models/stack_inputs.hpp"

namespace reel::nn::detail {

std::optional<Embedding> position_table(const Scope& scope, Dim max_length, Dim dim, Where where) {
  if (max_length == 0) return std::nullopt;
  return Embedding(scope, max_length, dim, {}, where);
}

Tensor learned_positions(const Embedding& table, const Tensor& ids, const StackInputs& inputs) {
  const Dim max_length = table.weight().size(0);
  const Dim length = longest_sequence(ids, inputs);
  require(inputs.positions.defined() || length <= max_length,
          "{} tokens are more than max_length {}", length, max_length);
  return table(token_positions(ids, inputs));
}

void initialize_present(Module& module, std::initializer_list<std::string_view> patterns,
                        const Initializer& initializer) {
  if (module.scope().is_blank()) return;
  const NamedTensors parameters = module.parameters().filter(
      [&](const NamedTensor& entry) { return !module.scope().is_fetched(entry.name); });
  for (const std::string_view pattern : patterns) {
    if (!parameters.matching(pattern).empty()) module.initialize(pattern, initializer);
  }
}

}  // namespace reel::nn::detail
