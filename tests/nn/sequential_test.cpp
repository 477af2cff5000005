#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

/// The predictions for both samples after each of three steps, as [3, 2].
Tensor published_run(bool sum_gradients) {
  nn::Sequential net(new_root(), {3, 4}, {nn::dense(1), nn::flatten()});
  net.initialize("0.weight", nn::init::constant(0.1));
  net.initialize("0.bias", nn::init::constant(0.11));
  CHECK(net.parameters().numel() == 5);
  const Tensor x = expand(f64({0.1, 0.2}, {2, 1, 1}), {2, 3, 4});
  const Tensor targets = expand(f64({0.12, 0.1, 0.3}), {2, 3});
  optim::SGD optimizer(net.parameters(), {.learning_rate = 1});
  Gradients gradients;
  std::vector<Tensor> predictions;
  for (Dim step = 0; step < 3; ++step) {
    if (!sum_gradients) gradients = {};
    gradients += backward(mse_loss(net(x, training()), targets), net.parameters());
    optimizer.step(gradients);
    predictions.push_back(select(detach(net(x, inference)), 1, 0));
  }
  return stack(predictions, 0);
}

TEST_CASE("a linear map follows the published run, with summed gradients and with each step's") {
  CHECK_CLOSE(published_run(true),
              f64({0.156267, 0.195867, 0.155947, 0.194027, 0.151360, 0.186960}, {3, 2}), 5e-7);
  CHECK_CLOSE(published_run(false),
              f64({0.156267, 0.195867, 0.149680, 0.188160, 0.158267, 0.196507}, {3, 2}), 5e-7);
}

TEST_CASE("the summary gives each layer's shapes, parameters and activation, then the total") {
  const nn::Sequential net(new_root(), {3, 4},
                           {nn::dense(300, Activation::relu), nn::dense(1), nn::flatten()});
  CHECK(net.summary() ==
        "Layer      Input     Output    Parameters  Activation\n"
        "0 dense    [3, 4]    [3, 300]       1,500  relu\n"
        "1 dense    [3, 300]  [3, 1]           301\n"
        "2 flatten  [3, 1]    [3]                0\n"
        "Total                               1,801\n");
  CHECK(names_of(net.parameters()) == Names{"0.weight", "0.bias", "1.weight", "1.bias"});
}

TEST_CASE("sequence layers equal their modules, and leave the batch and the length free") {
  const nn::Sequential net(
      new_root(), {5},
      {nn::embedding(9, 8), nn::layer_norm(), nn::causal_self_attention(2), nn::self_attention(4),
       nn::rms_norm(), nn::feed_forward(12, {.output_dim = 3}), nn::dropout(0.5),
       nn::activation(Activation::softmax)});
  CHECK(net.output_shape() == Shape{5, 3});

  const nn::Scope twin = new_root();
  const nn::Pass pass = training();
  const Tensor ids = randint(Key(1), {4, 7}, 0, 9);
  Tensor x = layer_norm(nn::Embedding(twin[0], 9, 8)(ids));
  x = nn::MultiheadAttention(twin[2], 8, 2)(x, x, x, pass, {.causal = true});
  x = rms_norm(nn::MultiheadAttention(twin[3], 8, 4)(x, x, x, pass));
  x = nn::Dropout(twin[6], 0.5)(nn::FeedForward(twin[5], 8, 12, {.output_dim = 3})(x, pass), pass);
  CHECK_CLOSE(net(ids, training()), softmax(x), 1e-12);
}

TEST_CASE("convolutions and changes of shape keep the samples apart") {
  const nn::Sequential net(
      new_root(), {2, 8, 6},
      {nn::conv(4, {3, 3}, {.stride = 2, .padding = 1}), nn::reshape({4, -1}), nn::permute({-1, 0}),
       nn::dense(5), nn::conv_transpose(3, {4}, {.stride = 2}), nn::flatten()});
  CHECK(net.output_shape() == Shape{36});
  const Tensor x = noise({3, 2, 8, 6});
  CHECK_CLOSE(slice(net(x, inference), 0, 2, 3), net(slice(x, 0, 2, 3), inference), 1e-12);
}

TEST_CASE("ids can be rearranged before their embedding") {
  const nn::Sequential net(new_root(), {2, 3}, {nn::flatten(), nn::embedding(4, 5)});
  CHECK(net(randint(Key(1), {7, 2, 3}, 0, 4), inference).shape() == Shape{7, 6, 5});
}

TEST_CASE("a user's own module fits, with or without a pass") {
  const auto encoder = [](const nn::Scope& scope, const Shape& input) {
    return nn::Encoder(scope, {.dim = input[-1], .depth = 1, .heads = 2});
  };
  const auto pool = [](const nn::Scope& scope, const Shape& input) {
    return [gain = scope.parameter("gain", input[-1], nn::init::constant(2))](const Tensor& x) {
      return mean(x, 1) * gain;
    };
  };
  const nn::Sequential net(new_root(), {5, 4},
                           {nn::layer("encoder", encoder), nn::layer("pool", pool)});
  CHECK(net.parameters().contains("1.gain"));
  const Tensor x = noise({3, 6, 4});
  CHECK_CLOSE(net(x, inference), 2 * mean(encoder(new_root()[0], {4})(x, inference), 1), 1e-12);
}

TEST_CASE("a layer that does not fit is refused at construction, with its name and the shapes") {
  const nn::Scope root = new_root();
  const auto after_dense = [&](const nn::Layer& layer) {
    return nn::Sequential(root, {3, 4}, {nn::dense(8), layer});
  };
  CHECK_REFUSED(after_dense(nn::conv(2, {3, 3})),
                "layer 1, conv, is given samples of shape [3, 8]");
  CHECK_REFUSED(after_dense(nn::conv(2, {3, 3})), "kernel [3, 3]");
  try {
    after_dense({.name = "mine"});
  } catch (const Error& error) {
    CHECK(std::string(error.reason()).starts_with("the layer has no build function (layer 1"));
  }
  CHECK_REFUSED(after_dense(nn::reshape({5, 5})), "5, 5]");
  CHECK_REFUSED(after_dense(nn::permute({0, 2})), "axes [0, 2]");
  CHECK_REFUSED(after_dense(nn::embedding(4, 5)), "layer 1, embedding");
  CHECK_REFUSED(after_dense(nn::self_attention(2, {.key_dim = 3})), "layer 1, self_attention");
  CHECK_REFUSED(after_dense({.name = "mine"}), "no build function");
  CHECK_REFUSED(nn::Sequential(root, {4}, {nn::self_attention(2)}), "[..., length, dim]");
  CHECK_REFUSED(nn::Sequential(root, {4}, {}), "at least one layer");
  CHECK(root.state().empty());
  CHECK_REFUSED(after_dense(nn::flatten())(noise({3, 4}), inference),
                "batch of samples like [3, 4]");
}

}  // namespace
}  // namespace reel::test
