#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

TEST_CASE("Dropout zeroes a share p and scales the rest") {
  const Tensor y = nn::Dropout(new_root(), 0.75)(ones({10'000}, in_f64), training());
  CHECK(all((y == 0) | (y == 4)).item<bool>());
  CHECK(std::abs(sum(y == 0).item<Dim>() - 7'500) < 220);
  CHECK_CLOSE(nn::Dropout(new_root(), 1)(noise({5}), training()), zeros({5}), 0);
  CHECK_REFUSED(nn::Dropout(new_root(), 1.5), "[0, 1], not 1.5");
  CHECK_REFUSED(nn::Dropout(new_root(), -0.1), "[0, 1]");
}

TEST_CASE("with p = 0 or at inference, Dropout returns its very input and draws nothing") {
  const nn::Scope root = new_root();
  const Tensor x = variable(noise({5}));
  const nn::Pass pass = training();
  CHECK(nn::Dropout(root, 0)(x, pass).is(x));
  CHECK(pass.draw(root) == training().draw(root));
  CHECK(nn::Dropout(root, 0.5)(x, inference).is(x));
  CHECK_REFUSED(inference.draw(root), "inference");
}

TEST_CASE("a mask depends on the key, the path and the count, and on no other layer") {
  const nn::Scope root = new_root();
  const nn::Dropout a(root["a"], 0.5);
  const nn::Dropout b(root["b"], 0.5);
  const Tensor x = noise({200});
  const nn::Pass pass = training();
  const Tensor first = a(x, pass);
  const nn::Pass fork = pass.fork();
  const Tensor second = a(x, nn::Pass(pass));
  CHECK_FALSE(same_bits(first, second));
  CHECK_FALSE(same_bits(a(x, pass), second));
  CHECK(same_bits(a(x, fork), second));
  CHECK(same_bits(a(x, training()), first));
  CHECK_FALSE(same_bits(a(x, training(2)), first));
  CHECK(same_bits(b(x, pass), b(x, training())));
  CHECK_FALSE(same_bits(b(x, training()), first));
}

TEST_CASE("nn::checkpoint replays dropout exactly, and counts its draws once") {
  const nn::FeedForward layer(new_root(), 6, 20, {.dropout = 0.5});
  const Tensor x = noise({4, 6});
  const auto thrice = [&](bool checkpointed) {
    const nn::Pass pass = training();
    const auto block = [&layer, hidden = layer(x, pass)](const nn::Pass& replayed) {
      return layer(hidden, replayed);
    };
    return probe_loss(layer(checkpointed ? nn::checkpoint(block, pass) : block(pass), pass));
  };
  const Tensor plain = thrice(false);
  const Tensor replayed = thrice(true);
  CHECK(same_bits(replayed, plain));
  const NamedTensors parameters = layer.parameters();
  CHECK(gradient_distance(backward(replayed, parameters), backward(plain, parameters),
                          parameters) == 0);
  CHECK_REFUSED(nn::checkpoint(nullptr, inference), "empty");
}

TEST_CASE("each of a stack's rates acts in its own place, and in training only") {
  const Tensor x = noise({2, 5, 8});
  const auto with = [](double nn::StackOptions::*rate) {
    return nn::Encoder(new_root(), small_stack([&](auto& o) { o.*rate = 1; }));
  };
  // The same weights, with one matrix of each branch at 0 in place of the dropout.
  const auto without = [&](const char* pattern) {
    nn::Encoder encoder(new_root(), small_stack());
    encoder.initialize(pattern, nn::init::constant(0));
    return encoder(x, inference);
  };
  using Options = nn::StackOptions;
  CHECK_CLOSE(with(&Options::attention_dropout)(x, training()), without("*.value.*"), 1e-12);
  CHECK_CLOSE(with(&Options::ff_dropout)(x, training()), without("*.down.weight"), 1e-12);
  CHECK_CLOSE(with(&Options::branch_dropout)(x, training()), layer_norm(x), 1e-12);
  for (const auto rate : {&Options::attention_dropout, &Options::ff_dropout,
                          &Options::branch_dropout, &Options::layer_dropout}) {
    CHECK(
        same_bits(with(rate)(x, inference), nn::Encoder(new_root(), small_stack())(x, inference)));
  }
}

TEST_CASE("embedding dropout hides the tokens and their positions") {
  const Tensor a = i64({0, 1, 2}, {1, 3});
  const Tensor b = i64({2, 2, 1}, {1, 3});
  const nn::LanguageModel model(
      new_root(), {.vocab = 3, .max_length = 3, .decoder = small_stack(), .embedding_dropout = 1});
  scramble(model);
  const Tensor logits = model(a, training());
  CHECK(same_bits(model(b, training()), logits));
  CHECK_CLOSE(select(logits, 1, 0), select(logits, 1, 2), 1e-12);
  CHECK(distance(model(b, inference), model(a, inference)) > 0.01);

  const nn::Transformer translator(new_root(),
                                   {.vocab = 3, .stack = small_stack(), .embedding_dropout = 1});
  scramble(translator);
  CHECK(same_bits(translator(a, a, training()), translator(b, b, training())));
  CHECK(distance(translator(a, a, inference), translator(b, b, inference)) > 0.01);
}

TEST_CASE("layer dropout skips whole sublayers at its rate, and their state does not move") {
  const nn::Decoder decoder(new_root(), small_stack([](auto& o) {
                              o.norm_position = nn::NormPosition::post;
                              o.layer_dropout = 0.3;
                            }));
  optim::AdamW optimizer(decoder.parameters());
  Dim skips = 0;
  for (std::uint64_t step = 0; step < 50; ++step) {
    nn::Trace trace;
    const Tensor y = decoder(noise({2, 3, 8}), training(step), {.trace = &trace});
    const Gradients gradients = backward(probe_loss(y), decoder.parameters());
    const NamedTensors watched = optimizer.state().matching("layers.2.*");
    std::vector<Tensor> before;
    for (const NamedTensor& entry : watched) before.push_back(clone(entry.tensor));
    if (gradients.size() > 0) optimizer.step(gradients);

    for (std::size_t i = 0; i < 4; ++i) {
      const bool skipped = same_bits(trace.hidden[i + 1], trace.hidden[i]);
      skips += skipped ? 1 : 0;
      CHECK(trace.attention[i].defined() == (i % 2 == 0 && !skipped));
      for (const NamedTensor& entry : decoder.scope()["layers"][Dim(i)].parameters()) {
        CHECK(gradients.contains(entry.tensor) == !skipped);
      }
    }
    CHECK(std::equal(before.begin(), before.end(), watched.begin(),
                     [](const Tensor& old, const NamedTensor& now) {
                       return same_bits(old, now.tensor);
                     }) == !trace.attention[2].defined());
  }
  CHECK(std::abs(skips - 60) < 25);
}

TEST_CASE("a skipped sublayer leaves carried scores as they were, and nothing is rescaled") {
  const auto options = [](const char* order, double rate) {
    return small_stack([&](auto& o) {
      o.custom_layers = order;
      o.residual_attn = true;
      o.layer_dropout = rate;
    });
  };
  const nn::Encoder three(new_root(), options("aaa", 0.4));
  const nn::Encoder two(new_root(), options("aa", 0));
  assign(two.scope()["layers"][1].parameters(), three.scope()["layers"][2].parameters());
  const Tensor x = noise({2, 4, 8});
  Dim compared = 0;
  for (std::uint64_t step = 0; step < 40; ++step) {
    nn::Trace trace;
    const Tensor y = three(x, training(step), {.trace = &trace});
    const std::vector<Tensor>& ran = trace.attention;
    if (!ran[0].defined() || ran[1].defined() || !ran[2].defined()) continue;
    CHECK_CLOSE(y, two(x, inference), 1e-12);
    ++compared;
  }
  CHECK(compared > 0);
}

TEST_CASE("what only skipped sublayers use is skipped too, not refused as unused") {
  const nn::Transformer model(new_root(), {.vocab = 5, .stack = small_stack([](auto& o) {
                                                         o.positions = nn::Positions::relative;
                                                         o.norm_position = nn::NormPosition::pre;
                                                         o.layer_dropout = 1;
                                                       })});
  const Tensor ids = i64({1, 2, 3}, {1, 3});
  const NamedTensors parameters = model.parameters();
  const Gradients gradients = backward(probe_loss(model(ids, ids, training())), parameters);
  CHECK(names_of(parameters.filter([&](const NamedTensor& entry) {
          return gradients.contains(entry.tensor);
        })) == Names{"tokens.weight", "decoder.final_norm.weight", "decoder.final_norm.bias"});
}

}  // namespace
}  // namespace reel::test
