// Batch norm, recurrent layers and mixtures of experts. The reference cases check their values.
#include <cmath>

#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

nn::Sequential normed_network() {
  return {new_root(),
          {2, 6, 6},
          {nn::conv(4, {3, 3}), nn::batch_norm(), nn::activation(Activation::tanh), nn::flatten(),
           nn::dense(3), nn::batch_norm({.momentum = std::nullopt})}};
}

TEST_CASE("running statistics move once for each step, under checkpoint too") {
  const nn::Sequential plain = normed_network();
  const nn::Sequential frugal = normed_network();
  for (Dim step = 1; step <= 2; ++step) {
    const Tensor x = noise({3, 2, 6, 6}, step);
    // Two calls before one backward, as when a network sees two views of its input.
    const auto twice = [&](const auto& call) { return probe_loss(call(x) * call(x * x)); };
    const Gradients want = backward(twice([&](const Tensor& in) { return plain(in, training()); }),
                                    plain.parameters());
    const Tensor loss = twice([&](const Tensor& in) {
      return nn::checkpoint([&frugal, in](const nn::Pass& pass) { return frugal(in, pass); },
                            training());
    });
    const Gradients got = backward(loss, frugal.parameters());
    CHECK(frugal.state().at("1.num_batches_tracked").item<Dim>() == 2 * step);
    for (const NamedTensor& entry : frugal.state()) {
      CAPTURE(entry.name);
      const Tensor twin = plain.state().at(entry.name);
      CHECK(same_bits(detach(entry.tensor), detach(twin)));
      if (entry.tensor.requires_grad()) CHECK_CLOSE(got[entry.tensor], want[twin], 1e-12);
    }
  }
}

TEST_CASE("inference, an empty batch and a refused one leave the running statistics alone") {
  const nn::BatchNorm norm(new_root(), 2);
  const Tensor frozen = norm(noise({3, 2}), inference);
  CHECK(norm(noise({0, 2}), training()).shape() == Shape{0, 2});
  CHECK_REFUSED(norm(noise({1, 2}), training()), "more than one value for each channel");
  CHECK_REFUSED(norm(noise({3, 4}), training()), "must be [batch, 2, size...]");
  CHECK(same_bits(norm.running().mean, f64({0, 0})));
  CHECK(norm.running().batches.item<Dim>() == 0);
  // Nor does a later step in training spoil the graph of a call at inference.
  norm(noise({3, 2}), training());
  CHECK_CLOSE(backward(sum(frozen), norm.parameters())[norm.weight()], sum(detach(frozen), 0),
              1e-12);
}

TEST_CASE("every layer for images and sequences finds its size in a Sequential, and learns") {
  const nn::Sequential net(
      new_root(), {4, 6, 6},
      {nn::group_norm(2), nn::upsample(2), nn::max_pool({2, 2}), nn::avg_pool({1, 2}),
       nn::adaptive_max_pool({5, 2}), nn::adaptive_avg_pool({3, 1}), nn::reshape({4, 3}),
       nn::gru(5, {.layers = 2, .dropout = 0.2}), nn::mixture_of_experts(6, 2),
       nn::lstm(3, {.bidirectional = true}, nn::RecurrentSteps::last),
       nn::batch_norm({.track_running_stats = false})});
  CHECK(net.output_shape() == Shape{6});
  const Gradients gradients =
      backward(probe_loss(net(noise({5, 4, 6, 6}), training())), net.parameters());
  for (const NamedTensor& entry : net.parameters()) {
    CAPTURE(entry.name);
    CHECK(max(abs(gradients[entry.tensor])).item<double>() > 1e-9);
  }
}

TEST_CASE("a recurrent layer goes on from its state, and stands still at padding") {
  const nn::LSTM lstm(new_root(), 3, 4, {.layers = 2, .dropout = 0.5});
  const Tensor x = noise({2, 5, 3});
  const nn::RecurrentOutputs whole = lstm(x, inference);
  const nn::RecurrentState midway = lstm(slice(x, 1, 0, 2), inference).state;
  CHECK_CLOSE(lstm(slice(x, 1, 2, 5), inference, {midway}).output, slice(whole.output, 1, 2, 5),
              1e-12);
  CHECK(distance(lstm(x, training()).output, whole.output) > 1e-3);

  const Tensor padded = pad(x, {{2, 1}, {0, 0}}, std::nan(""));
  const nn::RecurrentOutputs masked =
      lstm(padded, inference, {.mask = ~is_nan(select(padded, 2, 0))});
  CHECK_CLOSE(masked.output, pad(whole.output, {{2, 1}, {0, 0}}), 1e-12);
  CHECK_CLOSE(masked.state.cell, whole.state.cell, 1e-12);
  CHECK(gradient_distance(backward(sum(masked.output), lstm.parameters()),
                          backward(sum(whole.output), lstm.parameters()),
                          lstm.parameters()) < 1e-12);
}

TEST_CASE("an expert that no token chose is not computed, and gets no gradient") {
  const nn::MixtureOfExperts layer(new_root(), 3, 4, 3, {.top_k = 1});
  const NamedTensors parameters = layer.parameters();
  assign(parameters.at("router.weight"), f64({1, 0, 0, 0, 0, 0, -1, 0, 0}, {3, 3}));
  assign(parameters.at("experts.1.down.bias"), std::nan(""));
  const Tensor y = layer(noise({2, 4, 3}), training());
  CHECK(all(is_finite(y)).item<bool>());
  const Gradients gradients = backward(sum(y), parameters);
  CHECK(gradients.contains(parameters.at("experts.2.up.weight")));
  CHECK_FALSE(gradients.contains(parameters.at("experts.1.up.weight")));
  CHECK(layer(noise({0, 4, 3}), training()).shape() == Shape{0, 4, 3});
}

TEST_CASE("the balancing loss is 1 for an even load, and leaves padding out") {
  const nn::Routing routing{f64({0.9, 0.1, 0.1, 0.9, 0.8, 0.2}, {3, 2}), i64({0, 1, 0}, {3, 1})};
  CHECK_CLOSE(nn::balancing_loss(routing, booleans({true, true, false}, {3})), ones({}, in_f64),
              1e-14);
  CHECK_CLOSE(nn::balancing_loss(routing, booleans({true, false, true}, {3})),
              full({}, 1.7, in_f64), 1e-14);
  CHECK(nn::balancing_loss(routing, booleans({false, false, false}, {3})).item<double>() == 0);
  CHECK_REFUSED(nn::balancing_loss(routing, booleans({true}, {1})), "the mask must be bool [3]");
}

TEST_CASE("a pass gives each added loss once, under checkpoint too") {
  const nn::MixtureOfExperts layer(new_root(), 3, 4, 4, {.balance_weight = 0.5});
  const Tensor x = noise({9, 3});
  const Tensor want =
      probe_loss(layer(x, inference)) + 0.5 * nn::balancing_loss(layer.route(x, inference));
  const nn::Pass pass = training();
  const Tensor loss = pass.total_loss(
      probe_loss(nn::checkpoint([&](const nn::Pass& again) { return layer(x, again); }, pass)));
  CHECK_CLOSE(loss, want, 1e-14);
  const NamedTensors parameters = layer.parameters();
  CHECK(gradient_distance(backward(loss, parameters), backward(want, parameters), parameters) <
        1e-12);
  CHECK(pass.total_loss(zeros({}, in_f64)).item<double>() == 0);
  CHECK_REFUSED(pass.add_loss(x), "must be a floating scalar");
}

TEST_CASE("a stack with experts balances its real tokens, with and without checkpoints") {
  const Tensor x = noise({2, 5, small_stack().dim});
  const Tensor mask = arange(0, 5) < i64({5, 2}, {2, 1});
  for (const bool checkpoint : {false, true}) {
    const nn::Encoder encoder(new_root(), small_stack([&](nn::StackOptions& o) {
                                o.custom_layers = "f";
                                o.norm_position = nn::NormPosition::post;
                                o.checkpoint = checkpoint;
                                o.experts = {.count = 4, .balance_weight = 0.5};
                              }));
    const NamedTensors parameters = encoder.parameters();
    // The same seed and path give the same initial values.
    const nn::MixtureOfExperts layer(new_root()["layers"][0]["feed_forward"], x.size(2),
                                     encoder.options().ff_dim, 4);
    const Tensor want = probe_loss(layer_norm(x + layer(x, inference))) +
                        0.5 * nn::balancing_loss(layer.route(masked_rows(x, mask), inference));
    const nn::Pass pass = training();
    const Tensor loss = pass.total_loss(probe_loss(encoder(x, pass, {.mask = mask})));
    CHECK_CLOSE(loss, want, 1e-12);
    CHECK_CLOSE(backward(loss, parameters)[parameters.at("layers.0.feed_forward.router.weight")],
                backward(want, layer.parameters())[layer.parameters().at("router.weight")], 1e-12);
  }
}

TEST_CASE("a stack's experts take its feed-forward options and its cache") {
  nn::LanguageModelOptions options{.vocab = 9, .decoder = small_stack()};
  options.decoder.experts.top_k = 1;
  CHECK_REFUSED(nn::LanguageModel(new_root(), options), "experts.count is 0");
  options.decoder.experts.count = 3;
  options.decoder.glu = true;
  options.decoder.feed_forward.zero_init_output = true;
  const nn::LanguageModel model(new_root(), options);
  const NamedTensors parameters = model.parameters();
  CHECK(parameters.contains("decoder.layers.1.feed_forward.experts.2.gate.weight"));
  CHECK(
      all(parameters.at("decoder.layers.1.feed_forward.experts.2.down.weight") == 0).item<bool>());

  scramble(model);
  const Tensor ids = randint(Key(1), {2, 5}, 0, 9);
  nn::Cache cache;
  model(slice(ids, 1, 0, 4), inference, {.cache = &cache});
  CHECK_CLOSE(model(slice(ids, 1, 4, 5), inference, {.cache = &cache}),
              slice(model(ids, inference), 1, 4, 5), 1e-12);
}

TEST_CASE("experts are balanced over all tokens, whichever rows are asked for") {
  const nn::Encoder stack(new_root(), small_stack([](auto& o) { o.experts = {.count = 4}; }));
  const Tensor x = normal(Key(1), {2, 6, stack.options().dim}, stack.scope().options());
  const auto balance = [&](const Tensor& rows) {
    const nn::Pass pass = nn::Pass::training(Key(2));
    nn::StackInputs inputs;
    inputs.rows = rows;
    stack(x, pass, inputs);
    return pass.total_loss(zeros({}, x.options()));
  };
  CHECK(same_bits(balance(i64({0})), balance({})));
}

TEST_CASE("pooling and upsampling layers refuse bad sizes as they are made") {
  CHECK_REFUSED(nn::MaxPool(new_root(), {2, 0}), "kernel must be positive");
  CHECK_REFUSED(nn::AdaptiveAvgPool(new_root(), {0}), "size must be positive");
  CHECK_REFUSED(nn::Upsample(new_root(), 0), "factor must be positive");
}

}  // namespace
}  // namespace reel::test
