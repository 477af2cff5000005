#include "models/stack_memories.hpp"

#include <algorithm>

#include "layers/checks.hpp"
#include "models/stack_options.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

std::vector<Dim> lengths_of(const Memories& memories) {
  std::vector<Dim> lengths;
  lengths.reserve(memories.hidden.size());
  for (const Tensor& x : memories.hidden) lengths.push_back(x.defined() ? x.size(1) : 0);
  return lengths;
}

}  // namespace

Dim check_memories(const Tensor& x, const StackInputs& inputs, const StackOptions& options) {
  const auto& [hidden, mask] = inputs.memories;
  if (hidden.empty()) {
    require(!mask.defined(), "memories.mask is set, but memories.hidden is empty");
    return 0;
  }
  require(inputs.paged == nullptr,
          "an Engine's paged cache cannot serve memories; decode with an nn::Cache");
  require(!inputs.boundaries.defined(), "packed sequences cannot be given with memories");
  const Dim layers = std::ranges::count(sublayer_order(options), 'a');
  require(std::ssize(hidden) == layers, "there are {} memories for {} self-attention sublayers",
          hidden.size(), layers);
  for (const Tensor& memory : hidden) {
    if (!memory.defined()) continue;
    require(memory.rank() == 3 && memory.size(0) == x.size(0) && memory.size(2) == options.dim &&
                memory.dtype() == x.dtype(),
            "each of the memories must be {} [{}, length, {}], not {} {}", x.dtype(), x.size(0),
            options.dim, memory.dtype(), memory.shape());
  }
  const auto [shortest, longest] = std::ranges::minmax(lengths_of(inputs.memories));
  require(shortest == longest || !options.residual_attn,
          "residual_attn needs memories of one length, not of {} and {}", shortest, longest);
  check_optional("memories.mask", mask, DType::boolean, {{x.size(0), longest}});
  return longest;
}

void remember(History& history, const Tensor& x, const StackInputs& inputs) {
  if (inputs.memories.hidden.empty()) return;
  history.memory_lengths = lengths_of(inputs.memories);
  history.length = history.remembered = std::ranges::max(history.memory_lengths);
  history.mask = inputs.memories.mask;
  if (inputs.positions.defined() && x.size(1) > 0) {
    const Tensor all = with_earlier_positions(inputs.positions, history.remembered);
    history.positions = slice(all, -1, 0, history.remembered);
  }
}

Tensor with_earlier_positions(const Tensor& positions, Dim count) {
  if (count == 0) return positions;
  const Tensor first =
      positions.size(-1) > 0 ? slice(positions, -1, 0, 1) : pad(positions, {{0, 1}});
  return concat({first + arange(-count, 0, positions.device()), positions}, -1);
}

void give_memory(SublayerInputs& inputs, std::size_t layer, const History& history,
                 const std::vector<Tensor>& given) {
  if (history.memory_lengths.empty()) return;
  if (!given.empty()) inputs.memory = given[layer];
  const Dim lacks = history.remembered - history.memory_lengths[layer];
  for (Tensor* by_key : {&inputs.attention.allow, &inputs.attention.bias}) {
    if (by_key->defined() && lacks > 0) *by_key = slice(*by_key, -1, lacks, by_key->size(-1));
  }
}

}  // namespace reel::nn::detail
