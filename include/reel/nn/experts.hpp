#pragma once

#include <optional>
#include <vector>

#include "reel/nn/feed_forward.hpp"

namespace reel::nn {

struct MixtureOfExpertsOptions {
  /// How many experts each token goes to.
  Dim top_k = 2;
  /// A token's top_k weights are scaled to add up to 1, as in Mixtral. By default they are unless
  /// top_k is 1, where that would leave the router with no gradient from the output.
  std::optional<bool> normalize{};
  /// In training, each call adds so much of its balancing loss to the pass: see Pass::total_loss.
  double balance_weight = 0.01;
  FeedForwardOptions expert{};
};

/// Where tokens go.
struct Routing {
  /// The router's softmax, as [..., experts].
  Tensor probabilities{};
  /// Both are [..., top_k], likeliest first: the i64 experts, and the weights of their outputs.
  Tensor experts{};
  Tensor weights{};
};

/// The Switch Transformer's load-balancing loss: the number of experts times the sum, over them, of
/// an expert's share of the choices times its mean probability. An even load gives 1. Tokens where
/// the optional bool `mask` [...] is false do not count, and with none left the loss is 0.
Tensor balancing_loss(const Routing& routing, const Tensor& mask = {}, Where where = {});

/// A sparse mixture of experts (MoE): the sum of weight * expert(x) over each token's top_k
/// experts, from [..., dim] to [..., output_dim]. It holds the Linear `router`, with no bias, and a
/// FeedForward `experts.i` for each. An expert computes only its own tokens, and none is dropped.
/// One with no tokens gets no gradient. Each call waits for its device, to learn their numbers.
class MixtureOfExperts final : public Module {
 public:
  MixtureOfExperts(const Scope& scope, Dim dim, Dim hidden_dim, Dim experts,
                   const MixtureOfExpertsOptions& options = {}, Where where = {});

  /// `mask` is the balancing loss's.
  Tensor operator()(const Tensor& x, const Pass& pass, const Tensor& mask = {},
                    Where where = {}) const;

  /// The call's two halves, which add nothing to the pass. `mix` takes a routing of your own too.
  Routing route(const Tensor& x, const Pass& pass, Where where = {}) const;
  Tensor mix(const Tensor& x, const Routing& routing, const Pass& pass, Where where = {}) const;

 private:
  MixtureOfExpertsOptions options_;
  Linear router_;
  std::vector<FeedForward> experts_;
};

}  // namespace reel::nn
