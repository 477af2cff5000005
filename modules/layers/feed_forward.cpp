#include "reel/nn/feed_forward.hpp"

#include "reel/ops/arithmetic.hpp"

namespace reel::nn {

FeedForward::FeedForward(const Scope& scope, Dim dim, Dim hidden_dim,
                         const FeedForwardOptions& options, Where where)
    : Module(scope, "FeedForward"),
      up_(scope["up"], dim, hidden_dim, {.bias = options.bias}, where),
      gate_(options.glu ? std::optional(
                              Linear(scope["gate"], dim, hidden_dim, {.bias = options.bias}, where))
                        : std::nullopt),
      dropout_(scope["dropout"], options.dropout, where),
      down_(scope["down"], hidden_dim, options.output_dim != 0 ? options.output_dim : dim,
            {.bias = options.bias}, where),
      activation_(options.activation) {}

Tensor FeedForward::operator()(const Tensor& x, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  Tensor hidden = activate(gate_ ? (*gate_)(x, pass) : up_(x, pass), activation_);
  if (gate_) hidden = up_(x, pass) * hidden;
  return down_(dropout_(hidden, pass), pass);
}

}  // namespace reel::nn
