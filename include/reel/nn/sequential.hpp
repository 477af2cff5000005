#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "reel/nn/attention.hpp"
#include "reel/nn/channel_norms.hpp"
#include "reel/nn/convolution.hpp"
#include "reel/nn/embedding.hpp"
#include "reel/nn/experts.hpp"
#include "reel/nn/feed_forward.hpp"
#include "reel/nn/module.hpp"
#include "reel/nn/pooling.hpp"
#include "reel/nn/recurrent.hpp"

namespace reel::nn {

/// A layer of a Sequential that does not know its input's size yet.
struct Layer {
  using Call = std::function<Tensor(const Tensor& x, const Pass& pass)>;

  std::string name{};
  /// Makes the layer for samples of shape `input`, which has no batch axis.
  std::function<Call(const Scope& scope, const Shape& input)> build{};
  /// The summary shows this.
  Activation activation = Activation::linear;
  /// Whether its input is i64.
  bool takes_ids = false;
};

/// A user's own module as a layer. `make(scope, input_shape)` returns it, and it is called with
/// (x, pass) or (x).
template <class Make>
Layer layer(std::string name, const Make& make) {
  return {std::move(name), [make](const Scope& scope, const Shape& input) -> Layer::Call {
            using Made = decltype(make(scope, input));
            return [made = std::make_shared<const Made>(make(scope, input))](
                       const Tensor& x, [[maybe_unused]] const Pass& pass) {
              if constexpr (std::is_invocable_v<const Made&, const Tensor&, const Pass&>) {
                return (*made)(x, pass);
              } else {
                return (*made)(x);
              }
            };
          }};
}

// These work on the last axis.
Layer dense(Dim out, Activation activation = Activation::linear);
Layer dense(Dim out, const DenseOptions& options);
Layer layer_norm(const LayerNormOptions& options = {});
Layer rms_norm(const RMSNormOptions& options = {});
Layer activation(Activation activation);
Layer dropout(double p);
Layer feed_forward(Dim hidden_dim, const FeedForwardOptions& options = {});
Layer mixture_of_experts(Dim hidden_dim, Dim experts, const MixtureOfExpertsOptions& options = {});

/// Maps ids [...] to [..., dim].
Layer embedding(Dim count, Dim dim, const EmbeddingOptions& options = {});

/// Over samples [..., length, dim].
Layer self_attention(Dim heads, const MultiheadAttentionOptions& options = {});
Layer causal_self_attention(Dim heads, const MultiheadAttentionOptions& options = {});

/// What a recurrent layer passes on: [length, width], or each direction's final hidden vector,
/// joined as [width].
enum class RecurrentSteps { all, last };

/// Over samples [length, dim].
Layer gru(Dim hidden_dim, const RecurrentOptions& options = {},
          RecurrentSteps steps = RecurrentSteps::all);
Layer lstm(Dim hidden_dim, const RecurrentOptions& options = {},
           RecurrentSteps steps = RecurrentSteps::all);

/// Over samples [channels, size...].
Layer conv(Dim out, const Shape& kernel, const ConvLayerOptions& options = {});
Layer conv_transpose(Dim out, const Shape& kernel, const ConvLayerOptions& options = {});
Layer batch_norm(const BatchNormOptions& options = {});
Layer group_norm(Dim groups, const GroupNormOptions& options = {});
Layer max_pool(const Shape& kernel, const MaxPoolOptions& options = {});
Layer avg_pool(const Shape& kernel, const AvgPoolOptions& options = {});
Layer adaptive_max_pool(const Shape& size);
Layer adaptive_avg_pool(const Shape& size);
Layer upsample(double factor, const InterpolateOptions& options = {});

// These change each sample's shape and keep the batch axis.
Layer flatten();
Layer reshape(const Shape& shape);
Layer permute(const Axes& axes);

/// Layers in a row, each sized by the one before. Layer i's parameters are named "i.weight" and
/// so on. The batch size is free, and so is any size of `input` that no parameter depends on.
class Sequential final : public Module {
 public:
  /// `input` is one sample's shape. Throws, naming the layer, if one does not fit.
  Sequential(const Scope& scope, const Shape& input, const std::vector<Layer>& layers,
             Where where = {});

  /// x is [batch, input...].
  Tensor operator()(const Tensor& x, const Pass& pass, Where where = {}) const;

  /// One sample's shape at the end.
  const Shape& output_shape() const&;
  Shape output_shape() const&& { return output_shape(); }

  /// A table of each layer's name, shapes, parameter count and activation, then the total.
  std::string summary() const;

 private:
  struct Step {
    std::string name;
    Activation activation;
    Shape input;
    Shape output;
    Layer::Call call;
  };

  std::vector<Step> steps_;
};

}  // namespace reel::nn
