#include "ops/sample.hpp"

namespace reel::test {
namespace {

Samples products() {
  return {
      SAMPLE(matmul(x[0], x[1]), {batch, 5}, {5, 2}),
      SAMPLE(matmul(x[0], x[1]), {batch, 1, 2, 3}, {2, 3, 2}),
      SAMPLE(matmul(x[0], x[1]), {4}, {4}),
      SAMPLE(matmul(x[0], x[1]), {4}, {batch, 4, 2}),
      SAMPLE(matmul(x[0], x[1]), {batch, 2, 4}, {4}),
      SAMPLE(matmul(x[0], x[1]), {2, 0}, {0, 3}),
      SAMPLE(matmul(x[0], x[0]), {3, 3}),
      SAMPLE(matmul(x[0], x[1]), {397, 531}, {531, 283}).threaded().product(),
      SAMPLE(matmul(x[0], x[1]), {5, 1, 67, 33}, {3, 33, 71}).threaded().product(),
      SAMPLE(matmul(x[0], x[1]), {3, 4099}, {4099, 5}),
      SAMPLE(matmul(x[0], x[1]), {601, 307}, {307}),
  };
}

Samples linears() {
  return {
      SAMPLE(linear(x[0], x[1], x[2]), {batch, 2, 4}, {3, 4}, {3}),
      SAMPLE(linear(x[0], x[1], x[2]), {4}, {3, 4}, {3}),
      SAMPLE(linear(x[0], x[0]), {3, 3}),
      SAMPLE(linear(x[0], x[1], x[2]), {3, 131, 301}, {277, 301}, {277}).threaded().product(),
      SAMPLE(linear(x[0], x[1]), {1, 523}, {1031, 523}),
      SAMPLE(add_linear(linear(x[0], x[1]), x[2], x[3]), {batch, 2, 4}, {19, 4}, {batch, 2, 3},
             {19, 3}),
      SAMPLE(add_linear(x[0], x[1], x[2]), {batch, 3}, {batch, 4}, {3, 4}),
      SAMPLE(add_linear(x[0], x[1], x[2], x[3]), {batch, 9}, {batch, 4}, {9, 4}, {9}),
      SAMPLE(add_linear(x[0] * 2, x[0], x[1], x[2]), {batch, 2, 9}, {9, 9}, {9}),
      SAMPLE(feed_forward(x[0], {.up = {x[1]}, .down = {x[2]}, .activation = Activation::tanh}),
             {batch, 4}, {5, 4}, {2, 5}),
  };
}

Samples feed_forwards() {
  return {
      SAMPLE(feed_forward(x[0], {.up = {x[1], x[2]}, .down = {x[3], x[4]}, .residual = x[0]}),
             {batch, 2, 3}, {9, 3}, {9}, {3, 9}, {3}),
      SAMPLE(feed_forward(x[0], {{x[1]}, {x[2], x[3]}, {x[4]}, Activation::silu, x[5]}), {batch, 3},
             {5, 3}, {5, 3}, {5}, {2, 5}, {batch, 2}),
      SAMPLE(feed_forward(x[0], {{x[1]}, {x[1]}, {x[1]}, Activation::gelu_tanh}), {3}, {3, 3}),
  };
}

Samples gates() {
  return {
      SAMPLE(glu(x[0], x[1], Activation::silu), {batch, 2, 11}, {batch, 2, 11}),
      SAMPLE(glu(x[0] * 2, x[0] + 1, Activation::softplus), {batch, 5}),
      SAMPLE(glu(x[0], x[0], Activation::gelu), {5}),
      SAMPLE(glu(x[0], x[1], Activation::relu_squared), {131, 301}, {131, 301}).threaded(),
  };
}

Samples norms() {
  return {
      SAMPLE(layer_norm(x[0], x[1], x[2]), {batch, 5}, {5}, {5}),
      SAMPLE(layer_norm(x[0]), {batch, 5}),
      SAMPLE(layer_norm(x[0], {}, x[1]), {batch, 5}, {5}),
      SAMPLE(layer_norm(x[0], x[1], {}, {.trailing_axes = 2, .eps = 0.1}), {batch, 2, 3}, {2, 3}),
      SAMPLE(layer_norm(x[0], x[0], x[0]), {5}),
      SAMPLE(layer_norm(x[0], x[1], x[2]), {3, 173, 131}, {131}, {131}).threaded(),
      SAMPLE(rms_norm(x[0], x[1]), {batch, 5}, {5}),
      SAMPLE(rms_norm(x[0], {}, {.trailing_axes = 2}), {batch, 2, 3}),
      SAMPLE(rms_norm(x[0], x[1]), {67, 1031}, {1031}).threaded(),
  };
}

Samples cross_entropies() {
  const CrossEntropyOptions smoothed{.ignore_index = 1, .label_smoothing = 0.1};
  return {
      SAMPLE(cross_entropy(x[0], x[1]), {batch, 5}, ids(5, {batch})),
      SAMPLE(cross_entropy(x[0], x[1]), {5}, ids(5, {})),
      SAMPLE(cross_entropy(x[0], x[1], {Reduction::none}), {batch, 2, 3}, ids(3, {batch, 2})),
      SAMPLE(cross_entropy(x[0], x[1], smoothed), {batch, 2, 3}, ids(3, {batch, 2})),
      SAMPLE(cross_entropy(x[0], x[1], {Reduction::sum}), {131, 1031}, ids(1031, {131})).threaded(),
      SAMPLE(linear_cross_entropy(x[0], x[1], x[2], smoothed), {batch, 2, 4}, {3, 4},
             ids(3, {batch, 2})),
      SAMPLE(linear_cross_entropy(x[0], x[1], x[2], {Reduction::none}), {2, 4}, {3, 4},
             ids(3, {2})),
      // These have rows enough for several blocks.
      SAMPLE(linear_cross_entropy(x[0], x[1], x[2], smoothed), {701, 2}, {3, 2}, ids(3, {701})),
      SAMPLE(linear_cross_entropy(x[0], x[1], x[2]), {401, 17}, {531, 17}, ids(531, {401}))
          .threaded(),
  };
}

Samples rotations() {
  const auto turn = [](const Tensor& x, const Tensor& positions, Dim dims, bool interleaved) {
    return rotary(x, rotation(positions, dims, {.interleaved = interleaved, .dtype = x.dtype()}));
  };
  return {
      SAMPLE(turn(x[0], x[1], 4, false), {batch, 2, 4}, ids(9, {2})),
      SAMPLE(turn(x[0], x[1], 4, true), {batch, 2, 5}, ids(9, {batch, 2})),
      SAMPLE(turn(x[0], x[1], 38, false), {3, 5, 131, 41}, ids(999, {3, 1, 131})).threaded(),
      SAMPLE(turn(x[0], x[1], 38, true), {15, 131, 38}, ids(999, {131})).threaded(),
  };
}

Samples attentions() {
  const Shape q{batch, 2, 3, 2};
  const Shape kv{batch, 2, 4, 2};
  const Shape shared{batch, 1, 4, 2};
  const Shape long_q{2, 4, 139, 19};
  const Shape long_k{2, 2, 203, 19};
  const Shape long_v{2, 2, 203, 37};
  const auto cuts = [](const Tensors& x, const std::vector<Dim>& offsets) {
    return to_device(from_values(offsets), x[0].device());
  };
  const auto attend = [](const Tensors& x, const AttentionOptions& options = {}) {
    return attention(x[0], x[1], x[2], options);
  };
  return {
      SAMPLE(attention(x[0], x[0], x[0]), {2, 3, 2}),
      SAMPLE(attend(x), q, kv, {batch, 2, 4, 3}),
      SAMPLE(attend(x, {.causal = true, .scale = 0.7}), q, shared, shared),
      SAMPLE(attend(x, {.causal = true}), kv, q, q),
      SAMPLE(attend(x, {.allow = x[3], .bias = x[4]}), q, kv, kv, mask({3, 4}), {2, 1, 4}),
      SAMPLE(attend(x, {.window = 2, .dropout = 0.3, .key = Key(5)}), q, kv, kv),
      SAMPLE(attend(x), long_q, long_k, long_v).threaded(),
      SAMPLE(attend(x, {.causal = true, .window = 70}), long_q, long_k, long_v).threaded(),
      SAMPLE(attend(x, {.causal = true, .dropout = 0.2, .key = Key(5)}), long_q, long_k, long_v),
      SAMPLE(attend(x, {.allow = x[3]}), long_q, long_k, long_v, mask({2, 1, 1, 203})),
      SAMPLE(attend(x, {.bias = x[3]}), long_q, long_k, long_v, {4, 139, 203}).threaded(),
      SAMPLE(attend(x, {.causal = true}), {2, 4, 1, 19}, long_k, long_v),
      SAMPLE(attend(x, {.distance_bias = x[3]}), q, kv, kv, {2, 3}),
      SAMPLE(attend(x, {.causal = true, .distance_bias = x[3]}), q, shared, shared, {1, 11}),
      SAMPLE(attend(x, {.distance_bias = x[3]}), long_q, long_k, long_v, {4, 181}).threaded(),
      SAMPLE(attend(x, {.boundaries = cuts(x, {0, 1, 1, 4}), .distance_bias = x[3]}), kv, shared,
             shared, {2, 3}),
      SAMPLE(attend(x, {.dropout = 0.3, .key = Key(5), .boundaries = cuts(x, {0, 3, 4})}), kv, kv,
             kv),
      SAMPLE(attend(x, {.allow = x[3], .bias = x[4], .boundaries = cuts(x, {0, 2, 4})}), kv, kv, kv,
             mask({4, 4}), {2, 1, 4}),
      SAMPLE(attend(x, {.window = 40, .boundaries = cuts(x, {0, 7, 7, 150, 203})}), long_k, long_k,
             long_v)
          .threaded(),
      // Backward shares a single head among threads.
      SAMPLE(attention(x[0], x[0], x[1]), {1, 1031, 3}, {1, 1031, 2}).threaded(),
  };
}

Samples convolutions() {
  const auto padded = [](PaddingMode mode) {
    return ConvOptions{.stride = 2, .padding = Padding::same(), .padding_mode = mode};
  };
  const ConvOptions uneven{.stride = {2, 1},
                           .padding = Padding::uneven({1, 0}, {0, 2}),
                           .dilation = {1, 2},
                           .groups = 2};
  const ConvOptions doubling{.stride = 2, .padding = 1, .output_padding = 1};
  return {
      SAMPLE(conv(x[0], x[1], x[2]), {batch, 2, 5}, {3, 2, 2}, {3}),
      SAMPLE(conv(x[0], x[1], {}, uneven), {batch, 2, 3, 4}, {4, 1, 2, 2}),
      SAMPLE(conv(x[0], x[1]), {batch, 1, 2, 3, 3}, {2, 1, 2, 1, 2}),
      SAMPLE(conv(x[0], x[1], {}, padded(PaddingMode::reflect)), {batch, 1, 5}, {2, 1, 4}),
      SAMPLE(conv(x[0], x[1], {}, padded(PaddingMode::replicate)), {batch, 1, 5}, {2, 1, 4}),
      SAMPLE(conv(x[0], x[1], {}, padded(PaddingMode::circular)), {batch, 1, 5}, {2, 1, 4}),
      SAMPLE(conv(x[0], x[1], x[2], {.padding = 1}), {5, 7, 23, 29}, {19, 7, 3, 3}, {19})
          .threaded()
          .product(),
      SAMPLE(conv_transpose(x[0], x[1], x[2], doubling), {batch, 2, 3}, {2, 3, 3}, {3}),
      SAMPLE(conv_transpose(x[0], x[1], {}, uneven), {batch, 2, 2, 3}, {2, 2, 2, 2}),
      SAMPLE(conv_transpose(x[0], x[1]), {batch, 1, 2, 2, 2}, {1, 2, 2, 1, 2}),
      SAMPLE(conv_transpose(x[0], x[1], {}, padded(PaddingMode::circular)), {batch, 1, 3},
             {1, 2, 5}),
      SAMPLE(conv_transpose(x[0], x[1], x[2], doubling), {5, 19, 17, 13}, {19, 7, 4, 4}, {7})
          .threaded()
          .product(),
  };
}

}  // namespace

Samples layer_samples() {
  const auto weighted = [](const Tensor& logits) {
    return CrossEntropyOptions{.class_weight = linspace(0.5, 2, 5, logits.options())};
  };
  Samples samples{
      SAMPLE(cross_entropy(x[0], x[1], weighted(x[0])), {batch, 5}, ids(5, {batch})),
      SAMPLE(linear(x[0], x[1], x[2]), {2, 0}, {3, 0}, {3}),
      SAMPLE(attention(x[0], x[1], x[2]), {2, 3, 2}, {2, 0, 2}, {2, 0, 4}),
      SAMPLE(attention_scores(x[0], x[1], {.bias = x[2]}), {batch, 2, 3, 2}, {batch, 1, 4, 2}, {4}),
      SAMPLE(attention_weights(x[0], {.allow = x[1], .causal = true}), {batch, 3, 4}, mask({3, 4})),
      SAMPLE(attention_output(x[0], x[1]), {batch, 2, 3, 4}, {batch, 1, 4, 2}),
      SAMPLE(x[0] + sinusoids(x[1], 6, x[0].dtype()), {6}, ids(99, {batch, 2})),
  };
  const auto add = [&](Samples family, const std::vector<Path>& kernels) {
    for (Sample& sample : family) samples.push_back(std::move(sample).fused(kernels));
  };
  add(products(), {});
  add(convolutions(), {});
  add(linears(), {Path::linear});
  add(feed_forwards(), {Path::epilogue});
  add(gates(), {Path::gate});
  add(norms(), {Path::norm, Path::norm_backward});
  add(cross_entropies(), {Path::cross_entropy, Path::cross_entropy_backward});
  add(rotations(), {Path::rotary});
  add(attentions(), {Path::attention, Path::attention_backward});
  return samples;
}

}  // namespace reel::test
