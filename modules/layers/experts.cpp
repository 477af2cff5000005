#include "reel/nn/experts.hpp"

#include "layers/checks.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

MixtureOfExpertsOptions checked_mixture(const Frame& /*frame*/, Dim experts,
                                        MixtureOfExpertsOptions o) {
  require_positive({{"experts", experts}, {"top_k", o.top_k}});
  require(o.top_k <= experts, "top_k, {}, must be at most the {} experts", o.top_k, experts);
  require_at_least_zero("balance_weight", o.balance_weight);
  o.normalize = o.normalize.value_or(o.top_k > 1);
  return o;
}

Tensor token_rows(const Tensor& x) {
  return reel::reshape(x, {x.shape().first(-1).numel(), x.size(-1)});
}

/// How often each expert is among the choices, as i64 [experts].
Tensor count_choices(const Tensor& chosen, Dim experts) {
  const Tensor list = reel::flatten(chosen);
  return index_add(zeros({experts}, list.options()), 0, list, ones_like(list));
}

void check_choices(const Tensor& chosen, const Tensor& per_token) {
  require(chosen.dtype() == DType::i64 && chosen.rank() > 0 && per_token.rank() > 0 &&
              chosen.size(-1) > 0 && chosen.shape().first(-1) == per_token.shape().first(-1),
          "the chosen experts must be i64 [..., top_k] to match {}, not {} {}", per_token.shape(),
          chosen.dtype(), chosen.shape());
}

}  // namespace

Tensor balancing_loss(const Routing& routing, const Tensor& mask, Where where) {
  const Frame frame("balancing_loss", where);
  check_choices(routing.experts, routing.probabilities);
  const Shape tokens = routing.experts.shape().first(-1);
  check_optional("the mask", mask, DType::boolean, {tokens});
  const auto counted = [&](const Tensor& x) {
    return mask.defined() ? masked_rows(x, mask) : token_rows(x);
  };
  const Tensor probabilities = counted(routing.probabilities);
  const Tensor chosen = counted(routing.experts);
  if (chosen.numel() == 0) return sum(probabilities);
  const Dim experts = probabilities.size(1);
  const Tensor shares =
      cast(count_choices(chosen, experts), probabilities.dtype()) / chosen.numel();
  return experts * sum(shares * mean(probabilities, 0));
}

MixtureOfExperts::MixtureOfExperts(const Scope& scope, Dim dim, Dim hidden_dim, Dim experts,
                                   const MixtureOfExpertsOptions& options, Where where)
    : Module(scope, "MixtureOfExperts"),
      options_(checked_mixture(enter(where), experts, options)),
      router_(scope["router"], dim, experts, {.bias = false}, where) {
  for (Dim i = 0; i < experts; ++i) {
    experts_.emplace_back(scope["experts"][i], dim, hidden_dim, options.expert, where);
  }
}

Tensor MixtureOfExperts::operator()(const Tensor& x, const Pass& pass, const Tensor& mask,
                                    Where where) const {
  const Frame frame = enter(where);
  const Routing routing = route(x, pass);
  Tensor y = mix(x, routing, pass);
  if (pass.is_training() && options_.balance_weight > 0) {
    pass.add_loss(options_.balance_weight * balancing_loss(routing, mask));
  }
  return y;
}

Routing MixtureOfExperts::route(const Tensor& x, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  require(!experts_.empty(), "the module has been moved from");
  const Tensor probabilities = softmax(router_(x, pass));
  const TopK best = topk(probabilities, options_.top_k);
  return {probabilities, best.indices,
          options_.normalize == true ? best.values / sum(best.values, -1, {.keep_dims = true})
                                     : best.values};
}

Tensor MixtureOfExperts::mix(const Tensor& x, const Routing& routing, const Pass& pass,
                             Where where) const {
  const Frame frame = enter(where);
  require(!experts_.empty(), "the module has been moved from");
  check_choices(routing.experts, x);
  require(routing.weights.shape() == routing.experts.shape(),
          "the weights {} must have the shape of the chosen experts, {}", routing.weights.shape(),
          routing.experts.shape());
  // Sorted by expert, each expert's tokens lie together.
  const Tensor order = argsort(reel::flatten(routing.experts));
  const Tensor tokens = floor_divide(order, routing.experts.size(-1));
  const Tensor rows = token_rows(x);
  const std::vector<Tensor> inputs =
      split(index_select(rows, 0, tokens), 0,
            count_choices(routing.experts, std::ssize(experts_)).to_vector<Dim>());

  std::vector<Tensor> outputs;
  std::vector<const FeedForward*> idle;
  for (std::size_t i = 0; i < experts_.size(); ++i) {
    // With no tokens at all, one expert still runs, for the shape of its output.
    if (inputs[i].size(0) > 0 || (i == 0 && rows.size(0) == 0)) {
      outputs.push_back(experts_[i](inputs[i], pass));
    } else {
      idle.push_back(&experts_[i]);
    }
  }
  const Tensor weights = unsqueeze(index_select(reel::flatten(routing.weights), 0, order), 1);
  const Tensor weighted = concat(outputs, 0) * weights;
  const Dim width = weighted.size(1);
  Tensor y = index_add(zeros({rows.size(0), width}, weighted.options()), 0, tokens, weighted);
  if (pass.is_training() || y.requires_grad()) {
    for (const FeedForward* expert : idle) y = mark_skipped(y, expert->parameters());
  }
  return reel::reshape(y, join(x.shape().first(-1), width));
}

}  // namespace reel::nn
