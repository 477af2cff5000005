#include "training.hpp"

#include <nlohmann/json.hpp>

#include "harness.hpp"

namespace reel::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workload, vocab, dim, depth, heads, batch, length, steps)

std::map<std::string, Workload> workloads() {
  return nlohmann::json::parse(read_text(REEL_WORKLOADS)).get<std::map<std::string, Workload>>();
}

Training::Training(const Workload& workload, double attention_dropout)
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
      optimizer_(parameters_, {.learning_rate = 1e-4}) {}

double Training::step(const Sharing& sharing) {
  const Key key = sharing.key.fold(steps_++);
  const Tensor ids =
      randint(key.fold("ids"), {workload_.batch, workload_.length}, 0, workload_.vocab);
  const Tensor targets = randint(key.fold("targets"), ids.shape(), 0, workload_.vocab);
  return seconds_of([&] {
    const Tensor loss = cross_entropy(model_(ids, nn::Pass::training(key)), targets);
    Gradients gradients = sharing.backward ? sharing.backward(loss) : backward(loss, parameters_);
    clip_norm(gradients, 1.0);
    optimizer_.step(gradients);
    loss_ = loss.item<double>();
  });
}

}  // namespace reel::bench
