#include "reel/nn/feed_forward.hpp"

#include "layers/checks.hpp"
#include "layers/variant_starts.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/products.hpp"

namespace reel::nn {
namespace {

LinearWeights weights_of(const Linear& layer) { return {layer.weight(), layer.bias()}; }

}  // namespace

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
      activation_(options.activation) {
  const Frame frame = enter(where);
  const FeedForwardVariants& variants = options.variants;
  if (variants.glu_multiplier) {
    detail::require(options.glu, "glu_multiplier is set, but glu is not");
    multiplier_ = scope.parameter("multiplier", {hidden_dim}, init::constant(1));
  }
  if (variants.hidden_norm) hidden_norm_.emplace(scope["hidden_norm"], hidden_dim);
  detail::start_feed_forward(*this, "", variants);
}

Tensor FeedForward::operator()(const Tensor& x, const Pass& pass, Where where) const {
  return add_to({}, x, pass, where);
}

Tensor FeedForward::add_to(const Tensor& residual, const Tensor& x, const Pass& pass,
                           Where where) const {
  const Frame frame = enter(where);
  const bool is_adapted =
      up_.has_adapter() || down_.has_adapter() || (gate_ && gate_->has_adapter());
  // An input that does not fit is left to the layer, whose message names its weight.
  const bool fits = x.rank() > 0 && x.size(-1) == up_.weight().size(1);
  if (fits && !is_adapted && !dropout_.drops(pass) && !multiplier_.defined() && !hidden_norm_) {
    return reel::feed_forward(x, {.up = weights_of(up_),
                                  .gate = gate_ ? weights_of(*gate_) : LinearWeights(),
                                  .down = weights_of(down_),
                                  .activation = activation_,
                                  .residual = residual});
  }
  Tensor hidden = up_(x, pass);
  hidden = gate_ ? glu(hidden, (*gate_)(x, pass), activation_) : activate(hidden, activation_);
  if (multiplier_.defined()) hidden = hidden * cast(multiplier_, hidden.dtype());
  if (hidden_norm_) hidden = (*hidden_norm_)(hidden);
  hidden = dropout_(hidden, pass);
  return down_.add_to(residual, hidden, pass);
}

}  // namespace reel::nn
