// The models of tests/reference/ports.py, line for line, and the kinds that run them.
#include <cmath>

#include "reference_cases/call.hpp"

namespace reel::reference {
namespace {

using nn::Pass;
using nn::Scope;

struct ResNetBlock : nn::Module {
  nn::Conv conv1;
  nn::BatchNorm bn1;
  nn::Conv conv2;
  nn::BatchNorm bn2;
  nn::Sequential downsample;

  ResNetBlock(const Scope& s, Dim channels, Dim out, Dim stride)
      : Module(s),
        conv1(s["conv1"], channels, out, {3, 3}, {.stride = stride, .padding = 1, .bias = false}),
        bn1(s["bn1"], out),
        conv2(s["conv2"], out, out, {3, 3}, {.padding = 1, .bias = false}),
        bn2(s["bn2"], out),
        downsample(s["downsample"], {channels, 1, 1},
                   {nn::conv(out, {1, 1}, {.stride = stride, .bias = false}), nn::batch_norm()}) {}

  Tensor operator()(const Tensor& x, const Pass& pass) const {
    const Tensor y = relu(bn1(conv1(x), pass));
    return relu(bn2(conv2(y), pass) + downsample(x, pass));
  }
};

nn::Sequential double_conv(const Scope& s, Dim channels, Dim out) {
  const nn::Layer conv = nn::conv(out, {3, 3}, {.padding = 1, .bias = false});
  const nn::Layer relu = nn::activation(Activation::relu);
  return {s, {channels, 1, 1}, {conv, nn::batch_norm(), relu, conv, nn::batch_norm(), relu}};
}

struct UNet : nn::Module {
  nn::Sequential top;
  nn::MaxPool pool;
  nn::Sequential bottom;
  nn::Upsample up;
  nn::Sequential merge;
  nn::Conv head;

  UNet(const Scope& s, Dim channels, Dim width, Dim classes)
      : Module(s),
        top(double_conv(s["top"], channels, width)),
        pool(s["pool"], {2, 2}),
        bottom(double_conv(s["bottom"], width, 2 * width)),
        up(s["up"], 2, {.mode = Interpolation::linear, .align_corners = true}),
        merge(double_conv(s["merge"], 3 * width, width)),
        head(s["head"], width, classes, {1, 1}) {}

  Tensor operator()(const Tensor& x, const Pass& pass) const {
    const Tensor skip = top(x, pass);
    const Tensor y = up(bottom(pool(skip), pass));
    return head(merge(concat({skip, y}, 1), pass));
  }
};

struct GruClassifier : nn::Module {
  nn::Embedding tokens;
  nn::GRU gru;
  nn::Linear head;

  GruClassifier(const Scope& s, Dim vocab, Dim dim, Dim classes)
      : Module(s),
        tokens(s["tokens"], vocab, dim),
        gru(s["gru"], dim, dim, {.layers = 2, .bidirectional = true}),
        head(s["head"], 2 * dim, classes) {}

  Tensor operator()(const Tensor& ids, const Pass& pass) const {
    const Tensor h = gru(tokens(ids), pass).state.hidden;
    return head(concat({select(h, 0, -2), select(h, 0, -1)}, 1));
  }
};

constexpr nn::FeedForwardOptions swiglu{.activation = Activation::silu, .glu = true, .bias = false};

Outputs with_balance(const Tensor& y, const Tensor& balance) {
  Outputs outputs = y;
  outputs.tensors["balance"] = balance;
  return outputs;
}

struct SparseMixture : nn::Module {
  Dim k;
  nn::Linear router;
  std::vector<nn::FeedForward> experts;

  SparseMixture(const Scope& s, Dim dim, Dim hidden, Dim count, Dim k)
      : Module(s), k(k), router(s["router"], dim, count, {.bias = false}) {
    for (Dim i = 0; i < count; ++i) experts.emplace_back(s["experts"][i], dim, hidden, swiglu);
  }

  Outputs operator()(const Tensor& x, const Pass& pass) const {
    const Tensor probabilities = softmax(router(x));
    auto [weights, chosen] = topk(probabilities, k);
    if (k > 1) weights = weights / sum(weights, -1, {.keep_dims = true});
    Tensor y = zeros_like(x);
    for (Dim i = 0; i < std::ssize(experts); ++i) {
      const Tensor rows = select(nonzero(chosen == i), 1, 0);
      y = index_add(y, 0, rows,
                    experts[i](index_select(x, 0, rows), pass) *
                        unsqueeze(masked_select(weights, chosen == i), 1));
    }
    const Tensor load = mean(one_hot(chosen, std::ssize(experts), x.dtype()), {0, 1});
    return with_balance(y, std::ssize(experts) * sum(load * mean(probabilities, 0)));
  }
};

struct TimedBlock : nn::Module {
  nn::GroupNorm norm1;
  nn::Conv conv1;
  nn::Linear time;
  nn::GroupNorm norm2;
  nn::Conv conv2;
  nn::Conv skip;

  TimedBlock(const Scope& s, Dim channels, Dim out, Dim time_dim)
      : Module(s),
        norm1(s["norm1"], 2, channels),
        conv1(s["conv1"], channels, out, {3, 3}, {.padding = 1}),
        time(s["time"], time_dim, out),
        norm2(s["norm2"], 2, out),
        conv2(s["conv2"], out, out, {3, 3}, {.padding = 1, .groups = out}),
        skip(s["skip"], channels, out, {1, 1}) {}

  Tensor operator()(const Tensor& x, const Tensor& t) const {
    const Tensor y = conv1(silu(norm1(x))) + reshape(time(silu(t)), {t.size(0), -1, 1, 1});
    return conv2(silu(norm2(y))) + skip(x);
  }
};

struct PixelAttention : nn::Module {
  nn::GroupNorm norm;
  nn::Conv qkv;
  nn::Conv out;

  PixelAttention(const Scope& s, Dim channels)
      : Module(s),
        norm(s["norm"], 1, channels),
        qkv(s["qkv"], channels, 3 * channels, {1, 1}),
        out(s["out"], channels, channels, {1, 1}) {}

  Tensor operator()(const Tensor& x) const {
    const auto parts = split(flatten(qkv(norm(x)), 2), 1, std::vector<Dim>(3, x.size(1)));
    const Tensor scores = einsum("bci,bcj->bij", {parts[0], parts[1]}) / std::sqrt(x.size(1));
    return x + out(reshape(einsum("bij,bcj->bci", {softmax(scores), parts[2]}), x.shape()));
  }
};

struct DiffusionUNet : nn::Module {
  nn::Sequential time;
  nn::Conv stem;
  TimedBlock encode;
  nn::Conv down;
  PixelAttention attend;
  nn::ConvTranspose up;
  TimedBlock decode;
  nn::Conv head;

  DiffusionUNet(const Scope& s, Dim channels, Dim width)
      : Module(s),
        time(s["time"], 8, {nn::dense(width), nn::activation(Activation::silu), nn::dense(width)}),
        stem(s["stem"], channels, width, {3, 3}, {.padding = 1}),
        encode(s["encode"], width, width, width),
        down(s["down"], width, width, {3, 3}, {.stride = 2, .padding = 1}),
        attend(s["attend"], width),
        up(s["up"], width, width, {4, 4}, {.stride = 2, .padding = 1}),
        decode(s["decode"], 2 * width, width, width),
        head(s["head"], width, channels, {1, 1}) {}

  Tensor operator()(const Tensor& x, const Tensor& steps, const Pass& pass) const {
    const Tensor angles =
        unsqueeze(cast(steps, x.dtype()), 1) * exp(linspace(0, -6, 4, x.options()));
    const Tensor t = time(concat({sin(angles), cos(angles)}, 1), pass);
    const Tensor skip = encode(stem(x), t);
    const Tensor y = up(attend(down(skip)));
    return head(decode(concat({skip, y}, 1), t));
  }
};

/// The model, with the case's parameters.
template <class Model>
Model loaded(Call& c, Model model) {
  c.load(model);
  return model;
}

template <class Model>
Outputs trained_then_frozen(Call& c, const Model& model) {
  const Tensor x = c.input("x");
  c.load(model);
  model(2 * x + 1, Pass::training(Key(0)));
  Outputs outputs;
  outputs.tensors["training"] = model(x, Pass::training(Key(0)));
  outputs.tensors["inference"] = model(x, Pass::inference());
  for (const NamedTensor& entry : model.state()) {
    if (!entry.tensor.requires_grad()) outputs.tensors[entry.name] = entry.tensor;
  }
  return outputs;
}

Outputs run_batch_norm_layer(Call& c) {
  const bool affine = c.option<bool>("affine");
  const nn::BatchNormOptions options{
      .momentum = c.optional<double>("momentum"), .weight = affine, .bias = affine};
  return trained_then_frozen(c, nn::BatchNorm(c.root(), c.input("x").size(1), options));
}

template <class Network>
Outputs run_recurrent(Call& c) {
  nn::RecurrentOptions options;
  c.read("layers", options.layers);
  c.read("bias", options.bias);
  c.read("bidirectional", options.bidirectional);
  const Tensor x = c.input("x");
  const Network network(c.root(), x.size(-1), c.option<Dim>("size"), options);
  c.load(network);
  const nn::RecurrentOutputs y =
      network(x, Pass::inference(),
              {{c.optional_input("hidden"), c.optional_input("cell")}, c.optional_input("mask")});
  Outputs outputs = y.output;
  outputs.tensors["hidden"] = y.state.hidden;
  if (y.state.cell.defined()) outputs.tensors["cell"] = y.state.cell;
  return outputs;
}

Outputs run_mixture_of_experts(Call& c) {
  const Tensor x = c.input("x");
  const nn::MixtureOfExperts layer(
      c.root(), x.size(-1), c.option<Dim>("hidden_size"), c.option<Dim>("experts"),
      {.top_k = c.option<Dim>("top_k"), .balance_weight = 0.5, .expert = swiglu});
  const Pass pass = Pass::training(Key(0));
  c.load(layer);
  const Tensor y = layer(x, pass);
  return with_balance(y, 2 * pass.total_loss(zeros({}, x.options())));
}

Outputs run_sparse_mixture(Call& c) {
  const Tensor x = c.input("x");
  return loaded(c, SparseMixture(c.root(), x.size(-1), c.option<Dim>("hidden_size"),
                                 c.option<Dim>("experts"), c.option<Dim>("top_k")))(
      x, Pass::inference());
}

}  // namespace

Kinds port_kinds() {
  return {
      {"BatchNorm", run_batch_norm_layer},
      {"GRU", run_recurrent<nn::GRU>},
      {"LSTM", run_recurrent<nn::LSTM>},
      {"MixtureOfExperts", run_mixture_of_experts},
      {"SparseMixture", run_sparse_mixture},
      {"ResNetBlock",
       [](Call& c) { return trained_then_frozen(c, ResNetBlock(c.root(), 3, 4, 2)); }},
      {"UNet", [](Call& c) { return trained_then_frozen(c, UNet(c.root(), 1, 2, 3)); }},
      {"GruClassifier",
       [](Call& c) {
         return loaded(c, GruClassifier(c.root(), 7, 3, 2))(c.input("ids"), Pass::inference());
       }},
      {"DiffusionUNet",
       [](Call& c) {
         return loaded(c, DiffusionUNet(c.root(), 2, 4))(c.input("x"), c.input("steps"),
                                                         Pass::inference());
       }},
  };
}

}  // namespace reel::reference
