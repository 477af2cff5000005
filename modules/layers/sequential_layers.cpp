#include "layers/checks.hpp"
#include "reel/nn/sequential.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

Dim features_of(const Shape& input) {
  require(!input.empty(), "samples must be [..., features], not {}", input);
  return input[-1];
}

/// A layer that is a function of its input alone.
template <class Function>
Layer stateless(std::string name, Function function) {
  return layer(std::move(name), [=](const Scope&, const Shape&) { return function; });
}

Layer with_activation(Layer layer, Activation activation) {
  layer.activation = activation;
  return layer;
}

Layer attention_layer(std::string name, Dim heads, const MultiheadAttentionOptions& options,
                      bool causal) {
  return layer(std::move(name), [=](const Scope& scope, const Shape& input) {
    require(input.size() >= 2, "samples must be [..., length, dim], not {}", input);
    return [causal, attend = MultiheadAttention(scope, input[-1], heads, options)](
               const Tensor& x, const Pass& pass) {
      return attend(x, x, x, pass, {.causal = causal});
    };
  });
}

template <class Convolution>
Layer convolution_layer(std::string name, Dim out, const Shape& kernel,
                        const ConvLayerOptions& options) {
  return layer(std::move(name), [=](const Scope& scope, const Shape& input) {
    require(input.size() == kernel.size() + 1,
            "samples {} must have a channel axis and one more for each size of kernel {}", input,
            kernel);
    return Convolution(scope, input[0], out, kernel, options);
  });
}

Dim channels_of(const Shape& input) {
  require(!input.empty(), "samples must be [channels, size...], not {}", input);
  return input[0];
}

/// A module whose arguments do not depend on the samples.
template <class Made, class... Arguments>
Layer fixed_layer(std::string name, const Arguments&... arguments) {
  return layer(std::move(name),
               [=](const Scope& scope, const Shape&) { return Made(scope, arguments...); });
}

template <class Network>
Layer recurrent_layer(std::string name, Dim hidden_dim, const RecurrentOptions& options,
                      RecurrentSteps steps) {
  return layer(std::move(name), [=](const Scope& scope, const Shape& input) {
    require(input.size() == 2, "samples must be [length, dim], not {}", input);
    return [=, network = Network(scope, input[1], hidden_dim, options)](const Tensor& x,
                                                                        const Pass& pass) {
      const RecurrentOutputs y = network(x, pass);
      if (steps == RecurrentSteps::all) return y.output;
      const Tensor last = select(y.state.hidden, 0, -1);
      return options.bidirectional ? concat({select(y.state.hidden, 0, -2), last}, 1) : last;
    };
  });
}

}  // namespace

Layer dense(Dim out, Activation activation) { return dense(out, {.activation = activation}); }

Layer dense(Dim out, const DenseOptions& options) {
  const auto make = [=](const Scope& scope, const Shape& input) {
    return Dense(scope, features_of(input), out, options);
  };
  return with_activation(layer("dense", make), options.activation);
}

Layer layer_norm(const LayerNormOptions& options) {
  return layer("layer_norm", [=](const Scope& scope, const Shape& input) {
    return LayerNorm(scope, features_of(input), options);
  });
}

Layer rms_norm(const RMSNormOptions& options) {
  return layer("rms_norm", [=](const Scope& scope, const Shape& input) {
    return RMSNorm(scope, features_of(input), options);
  });
}

Layer activation(Activation activation) {
  const auto make = [=](const Scope&, const Shape& input) {
    // Softmax over samples with no axes would mix the batch.
    if (activation == Activation::softmax) features_of(input);
    return [=](const Tensor& x) { return activate(x, activation); };
  };
  return with_activation(layer("activation", make), activation);
}

Layer dropout(double p) {
  return layer("dropout", [=](const Scope& scope, const Shape&) { return Dropout(scope, p); });
}

Layer feed_forward(Dim hidden_dim, const FeedForwardOptions& options) {
  const auto make = [=](const Scope& scope, const Shape& input) {
    return FeedForward(scope, features_of(input), hidden_dim, options);
  };
  return with_activation(layer("feed_forward", make), options.activation);
}

Layer mixture_of_experts(Dim hidden_dim, Dim experts, const MixtureOfExpertsOptions& options) {
  const auto make = [=](const Scope& scope, const Shape& input) {
    return MixtureOfExperts(scope, features_of(input), hidden_dim, experts, options);
  };
  return with_activation(layer("mixture_of_experts", make), options.expert.activation);
}

Layer gru(Dim hidden_dim, const RecurrentOptions& options, RecurrentSteps steps) {
  return recurrent_layer<GRU>("gru", hidden_dim, options, steps);
}

Layer lstm(Dim hidden_dim, const RecurrentOptions& options, RecurrentSteps steps) {
  return recurrent_layer<LSTM>("lstm", hidden_dim, options, steps);
}

Layer embedding(Dim count, Dim dim, const EmbeddingOptions& options) {
  Layer lookup = layer("embedding", [=](const Scope& scope, const Shape&) {
    return Embedding(scope, count, dim, options);
  });
  lookup.takes_ids = true;
  return lookup;
}

Layer self_attention(Dim heads, const MultiheadAttentionOptions& options) {
  return attention_layer("self_attention", heads, options, false);
}

Layer causal_self_attention(Dim heads, const MultiheadAttentionOptions& options) {
  return attention_layer("causal_self_attention", heads, options, true);
}

Layer conv(Dim out, const Shape& kernel, const ConvLayerOptions& options) {
  return convolution_layer<Conv>("conv", out, kernel, options);
}

Layer conv_transpose(Dim out, const Shape& kernel, const ConvLayerOptions& options) {
  return convolution_layer<ConvTranspose>("conv_transpose", out, kernel, options);
}

Layer batch_norm(const BatchNormOptions& options) {
  return layer("batch_norm", [=](const Scope& scope, const Shape& input) {
    return [=, norm = BatchNorm(scope, channels_of(input), options)](const Tensor& x,
                                                                     const Pass& pass) {
      // Sequential finds its shapes with one sample, whose own statistics may be of a single value.
      const bool is_lone =
          !options.track_running_stats && !pass.is_training() && x.numel() == input[0];
      return is_lone ? slice(norm(concat({x, x}, 0), pass), 0, 0, 1) : norm(x, pass);
    };
  });
}

Layer group_norm(Dim groups, const GroupNormOptions& options) {
  return layer("group_norm", [=](const Scope& scope, const Shape& input) {
    return GroupNorm(scope, groups, channels_of(input), options);
  });
}

Layer max_pool(const Shape& kernel, const MaxPoolOptions& options) {
  return fixed_layer<MaxPool>("max_pool", kernel, options);
}

Layer avg_pool(const Shape& kernel, const AvgPoolOptions& options) {
  return fixed_layer<AvgPool>("avg_pool", kernel, options);
}

Layer adaptive_max_pool(const Shape& size) {
  return fixed_layer<AdaptiveMaxPool>("adaptive_max_pool", size);
}

Layer adaptive_avg_pool(const Shape& size) {
  return fixed_layer<AdaptiveAvgPool>("adaptive_avg_pool", size);
}

Layer upsample(double factor, const InterpolateOptions& options) {
  return fixed_layer<Upsample>("upsample", factor, options);
}

Layer flatten() {
  return stateless("flatten", [](const Tensor& x) {
    return reel::reshape(x, {x.size(0), x.shape().from(1).numel()});
  });
}

Layer reshape(const Shape& shape) {
  return stateless("reshape",
                   [=](const Tensor& x) { return reel::reshape(x, join({x.size(0)}, shape)); });
}

Layer permute(const Axes& axes) {
  return stateless("permute", [=](const Tensor& x) {
    const Shape sample = x.shape().from(1);
    Axes with_batch{0};
    for (const Dim axis : axes) {
      require(axes.size() == sample.size() && axis >= -sample.size() && axis < sample.size(),
              "axes {} are not an order of the axes of {}", axes, sample);
      with_batch.push_back(axis < 0 ? axis : axis + 1);
    }
    return reel::permute(x, with_batch);
  });
}

}  // namespace reel::nn
