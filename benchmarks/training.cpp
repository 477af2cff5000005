#include "training.hpp"

#include <nlohmann/json.hpp>

#include "harness.hpp"

namespace reel::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload, vocab, dim, depth, heads, batch, length, steps)

namespace {

// torch_step.py has the same two formulas, so that both sides train one model on the same tokens.

/// Scattered numbers in [0, limit), the same for the same `first`.
Tensor hashed(Dim first, const Shape& shape, Dim limit) {
  std::vector<Dim> values(shape.numel());
  for (Dim& value : values) {
    const Dim mixed = first++ * 48'271 % 2'147'483'647;
    value = mixed * mixed % 2'147'483'647 % limit;
  }
  return from_values(values, shape);
}

/// Every matrix repeats one block, so it does not matter that the twin joins query, key and value.
void set_matrices(const NamedTensors& parameters, Dim dim) {
  const Tensor block = (cast(hashed(1 << 20, {dim, dim}, 2001), DType::f32) - 1000) * 1e-5;
  const NoGrad no_grad;
  for (const NamedTensor& entry : parameters) {
    if (entry.tensor.rank() < 2) continue;
    for (Dim row = 0; row < entry.tensor.size(0); row += dim) {
      for (Dim column = 0; column < entry.tensor.size(1); column += dim) {
        const Tensor part = slice(slice(entry.tensor, 0, row, row + dim), 1, column, column + dim);
        assign(part, slice(block, 0, 0, part.size(0)));
      }
    }
  }
}

}  // namespace

std::map<std::string, Workload> workloads() {
  return nlohmann::json::parse(read_text(REEL_WORKLOADS)).get<std::map<std::string, Workload>>();
}

Training::Training(const Workload& workload, double attention_dropout, optim::AdamState adam_state)
    : workload_(workload),
      model_(nn::Scope::root(), {.vocab = workload.vocab,
                                 .max_length = workload.length,
                                 .decoder = {.dim = workload.dim,
                                             .depth = workload.depth,
                                             .heads = workload.heads,
                                             .attention_bias = true,
                                             .activation = Activation::gelu_tanh,
                                             .attention_dropout = attention_dropout}}),
      parameters_(model_.parameters()),
      optimizer_(parameters_, {.learning_rate = 1e-4, .state = adam_state}) {
  set_matrices(parameters_, workload.dim);
}

double Training::step(const Sharing& sharing) {
  const Key key = Key(sharing.rank).fold(steps_);
  const Shape shape{2, workload_.batch, workload_.length};
  const Dim first = (sharing.rank << 32) + ++steps_ * shape.numel();
  const Tensor batch = hashed(first, shape, workload_.vocab);
  const Tensor ids = select(batch, 0, 0);
  const Tensor targets = select(batch, 0, 1);
  return seconds_of([&] {
    const Tensor loss = cross_entropy(model_(ids, nn::Pass::training(key)), targets);
    Gradients gradients = sharing.backward ? sharing.backward(loss) : backward(loss, parameters_);
    clip_norm(gradients, 1.0);
    optimizer_.step(gradients);
    loss_ = loss.item<double>();
  });
}

double Training::repeat_batch() {
  step();
  --steps_;
  return loss_;
}

}  // namespace reel::bench
