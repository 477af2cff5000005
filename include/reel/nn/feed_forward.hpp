#pragma once

#include <optional>

#include "reel/nn/dropout.hpp"
#include "reel/nn/layer_variants.hpp"
#include "reel/nn/linear.hpp"
#include "reel/nn/norms.hpp"

namespace reel::nn {

struct FeedForwardOptions {
  /// The default is the input's width.
  Dim output_dim = 0;
  Activation activation = Activation::gelu;
  /// The hidden vector is up(x) * activation(gate(x)).
  bool glu = false;
  bool bias = true;
  /// This dropout is on the hidden vector.
  double dropout = 0;
  FeedForwardVariants variants{};
};

/// down(dropout(activation(up(x)))), from [..., dim] through [..., hidden_dim].
class FeedForward final : public Module {
 public:
  FeedForward(const Scope& scope, Dim dim, Dim hidden_dim, const FeedForwardOptions& options = {},
              Where where = {});

  Tensor operator()(const Tensor& x, const Pass& pass, Where where = {}) const;
  /// residual + (*this)(x, pass), with the sum in the last product's own pass. An undefined
  /// residual adds nothing.
  Tensor add_to(const Tensor& residual, const Tensor& x, const Pass& pass, Where where = {}) const;

 private:
  Linear up_;
  std::optional<Linear> gate_;
  Dropout dropout_;
  Linear down_;
  Activation activation_;
  Tensor multiplier_;
  std::optional<LayerNorm> hidden_norm_;
};

}  // namespace reel::nn
