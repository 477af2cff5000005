#include "expect.hpp"

namespace reel::compatibility {
namespace {

struct Gain : nn::Module {
  Tensor gain;

  Gain(const nn::Scope& scope, Dim dim)
      : Module(scope, "Gain"), gain(scope.parameter("gain", {dim}, nn::init::constant(2))) {
    scope.buffer("count", zeros({1}));
    scope.tie("twin", gain);
  }

  Tensor operator()(const Tensor& x, Where where = {}) const {
    const Frame frame = enter(where);
    return x * gain;
  }
};

struct Noise : nn::Module {
  explicit Noise(const nn::Scope& scope) : Module(scope) {}

  Tensor operator()(const Tensor& x, const nn::Pass& pass) const {
    return pass.is_training() ? x + normal(pass.draw(scope()), x.shape()) : x;
  }
};

void use_scopes() {
  const nn::Scope root = nn::Scope::root(
      nn::RootOptions{.seed = 1, .dtype = DType::f64, .device = cpu(), .blank = true});
  expect(root.is_blank() && root.options().dtype == DType::f64);
  root.end_blank();
  Gain first(root["all"][0], 2);
  Gain moved = std::move(first);
  expect(moved.scope().path() == "all.0" && root.parameters().contains("all.0.gain"));
  expect(root.state().size() == 2 && moved.state().size() == 2 && moved.parameters().size() == 1);
  expect(moved(ones({2}, root.options())), {2, 2});
  moved.freeze();
  expect(!moved.gain.requires_grad());
  moved.unfreeze("g*");
  moved.initialize("gain", nn::init::values(full({2}, 5, root.options())));
  expect(moved.gain, {5, 5});
  expect(moved.gain.requires_grad() && !moved.tree().empty());
  const nn::Initializer own = [](Key key, const Shape& shape, const TensorOptions& options) {
    return uniform(key, shape, options);
  };
  for (const nn::Initializer& start :
       {own, nn::init::uniform(1), nn::init::normal(1), nn::init::glorot_uniform(2)}) {
    expect_shape(start(Key(1), {2, 3}, {}), {2, 3});
  }

  const nn::Pass pass = nn::Pass::training(Key(1));
  const nn::Pass fork = pass.fork();
  expect(pass.is_training() && !nn::Pass::inference().is_training());
  expect(pass.draw(root) == fork.draw(root));
  expect(nn::checkpoint([](const nn::Pass&) { return ones({1}); }, pass), {1});
}

void use_simple_layers(const nn::Scope& root, const Tensor& x, const nn::Pass& pass) {
  const nn::Embedding table(root["table"], 3, 4,
                            nn::EmbeddingOptions{.padding_index = 0, .table = ones({3, 4})});
  expect(table(arange(1, 2)), {1, 1, 1, 1});
  const nn::Linear head(root["head"], 4, 3,
                        nn::LinearOptions{.bias = false, .tied_weight = table.weight()});
  expect(head.weight().is(table.weight()) && !head.bias().defined() && !head.has_adapter());
  expect(is_near(head(x), head(x, pass)));
  const nn::Dense dense(root["dense"], 4, 2,
                        nn::DenseOptions{.activation = Activation::relu, .bias = true});
  expect(is_near(dense(x) + dense(x, pass), 2 * relu(linear(x, dense.weight(), dense.bias()))));
  const nn::LayerNorm layer(root["layer"], 4,
                            nn::LayerNormOptions{.eps = 1e-5, .weight = true, .bias = true});
  expect(is_near(layer(x), layer_norm(x, layer.weight(), layer.bias())));
  const nn::RMSNorm rms(root["rms"], {4}, nn::RMSNormOptions{.eps = 1e-5, .weight = true});
  expect(is_near(rms(x), rms_norm(x, rms.weight())));
  expect(max(nn::Dropout(root["drop"], 0.5)(ones({99}), pass)), {2});
  const nn::FeedForward feed(root["feed"], 4, 8,
                             nn::FeedForwardOptions{.output_dim = 5,
                                                    .activation = Activation::silu,
                                                    .glu = true,
                                                    .bias = false,
                                                    .dropout = 0.1});
  expect_shape(feed(x, pass), {2, 3, 5});

  const nn::ConvLayerOptions options{.stride = 2,
                                     .padding = 1,
                                     .output_padding = 0,
                                     .dilation = 1,
                                     .groups = 1,
                                     .padding_mode = PaddingMode::zeros,
                                     .bias = true};
  const nn::Conv down(root["down"], 3, 5, {2}, options);
  const nn::ConvTranspose up(root["up"], 5, 3, {2}, options);
  expect_shape(up(down(x)), {2, 3, 4});
  expect(down.weight().shape() == up.weight().shape() && down.bias().numel() == 5 &&
         up.bias().numel() == 3);
}

void use_attention(const nn::Scope& root, const Tensor& x, const nn::Pass& pass) {
  const nn::MultiheadAttention attend(root["attend"], 4, 2,
                                      nn::MultiheadAttentionOptions{.key_dim = 4,
                                                                    .value_dim = 4,
                                                                    .output_dim = 6,
                                                                    .head_dim = 3,
                                                                    .value_head_dim = 5,
                                                                    .kv_heads = 1,
                                                                    .query_bias = true,
                                                                    .key_bias = true,
                                                                    .value_bias = true,
                                                                    .output_bias = true,
                                                                    .qk_norm = true,
                                                                    .norm_eps = 1e-6,
                                                                    .dropout = 0.1});
  nn::KeyValues cache;
  Tensor scores;
  Tensor weights;
  const auto same = [](const nn::Heads& heads) {
    return nn::Heads{.queries = heads.queries, .keys = heads.keys, .values = heads.values};
  };
  const nn::AttentionInputs inputs{.allow = ones({3, 3}) > 0,
                                   .bias = zeros({3, 3}),
                                   .causal = true,
                                   .window = 2,
                                   .process_heads = same,
                                   .cache = &cache,
                                   .scores = &scores,
                                   .weights = &weights};
  expect_shape(attend(x, x, x, pass, inputs), {2, 3, 6});
  expect_shape(scores + weights, {2, 2, 3, 3});
  const nn::KeyValues copy = cache;
  cache.append(copy.keys(), copy.values(), true);
  cache.reorder(arange(0, 1));
  expect(cache.length() == 6 && cache.values().shape() == Shape{1, 1, 6, 5});
}

void use_sequential(const nn::Pass& pass) {
  const nn::Layer own{.name = "twice",
                      .build = [](const nn::Scope&, const Shape&) -> nn::Layer::Call {
                        return [](const Tensor& x, const nn::Pass&) { return 2 * x; };
                      },
                      .activation = Activation::linear,
                      .takes_ids = false};
  const auto gain = [](const nn::Scope& scope, const Shape& input) {
    return Gain(scope, input[-1]);
  };
  const auto noise = [](const nn::Scope& scope, const Shape&) { return Noise(scope); };
  const nn::Sequential net(
      nn::Scope::root(), {3},
      {nn::embedding(5, 4, {}), nn::self_attention(2, {}), nn::causal_self_attention(2, {}),
       nn::feed_forward(8, {}), nn::layer_norm({}), nn::rms_norm({}), nn::conv(2, {2}, {}),
       nn::conv_transpose(3, {2}, {}), nn::permute({1, 0}), nn::flatten(), nn::reshape({2, 6}),
       nn::dropout(0.1), nn::activation(Activation::tanh), nn::dense(4, Activation::relu),
       nn::dense(7, nn::DenseOptions{}), nn::layer("gain", gain), nn::layer("noise", noise), own});
  expect_shape(net(reshape(arange(0, 3), {1, 3}), pass), {1, 2, 7});
  expect(net.output_shape() == Shape{2, 7} && net.summary().find("twice") != std::string::npos);
}

}  // namespace

void use_layers() {
  const nn::Scope root = nn::Scope::root();
  const Tensor x = normal(Key(1), {2, 3, 4});
  const nn::Pass pass = nn::Pass::training(Key(2));
  use_scopes();
  use_simple_layers(root, x, pass);
  use_attention(root, x, pass);
  use_sequential(pass);
}

}  // namespace reel::compatibility
