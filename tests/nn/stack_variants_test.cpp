#include <cmath>

#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

/// A letter for each sublayer, of which only those of cross-attention read the context's width.
std::string kinds_of(const nn::Stack& stack) {
  std::string kinds;
  for (const auto& [name, parameter, aliases] : stack.parameters()) {
    if (name.ends_with(".up.weight")) kinds += 'f';
    if (name.ends_with(".key.weight"))
      kinds += parameter.size(1) == stack.options().dim ? 'a' : 'c';
  }
  return kinds;
}

double spread_of(const nn::Module& module, const std::string& name) {
  return std::sqrt(mean(square(module.parameters().at(name))).item<double>());
}

TEST_CASE("par_ratio puts attention early, and may lengthen the stack") {
  const auto order = [](Dim ratio, bool cross) {
    return kinds_of(nn::Decoder(new_root(), small_stack([&](auto& o) {
                                  o.depth = 6;
                                  o.cross_attend = cross;
                                  o.context_dim = cross ? 3 : 0;
                                  o.sublayers.par_ratio = ratio;
                                })));
  };
  CHECK(order(2, false) == "aaaaaaffffff");
  CHECK(order(3, false) == "afafafafffff");
  CHECK(order(5, false) == "afffffafffff");
  CHECK(order(3, true) == "acacacacacacffffff");
  CHECK(order(12, false) == "a" + std::string(15, 'f'));
  CHECK_REFUSED(order(2, true), "par_ratio 2 leaves no room");
  CHECK_REFUSED(order(1, false), "par_ratio must be in [2, 12]");
}

TEST_CASE("branches that start at zero leave the stream alone, and still learn") {
  const nn::Decoder decoder(new_root(), small_stack([](auto& o) {
                              o.attention_bias = true;
                              o.attention = {.gate_output = true, .zero_init_output = true};
                              o.feed_forward.zero_init_output = true;
                            }));
  const Tensor x = noise({2, 3, 8});
  const Tensor y = decoder(x, inference);
  CHECK_CLOSE(y, layer_norm(x), 1e-14);
  const NamedTensors parameters = decoder.parameters();
  const Gradients gradients = backward(probe_loss(y), parameters);
  CHECK(all(gradients[parameters.at("layers.0.attention.output.weight")] != 0).item<bool>());
}

TEST_CASE("DeepNorm starts the matrices that carry values small, and every bias at 0") {
  const nn::Encoder encoder(
      new_root(), {.dim = 96, .depth = 2, .heads = 2, .glu = true, .residual = {.deepnorm = true}});
  const auto is_near = [&](const std::string& name, double want) {
    return std::abs(spread_of(encoder, name) / want - 1) < 0.03;
  };
  CHECK(is_near("layers.0.attention.query.weight", std::sqrt(2.0 / 192)));
  CHECK(is_near("layers.0.attention.value.weight", 0.5 * std::sqrt(2.0 / 192)));
  CHECK(is_near("layers.2.attention.output.weight", 0.5 * std::sqrt(2.0 / 192)));
  CHECK(is_near("layers.1.feed_forward.gate.weight", 0.5 * std::sqrt(2.0 / (96 + 768))));
  CHECK(is_near("layers.1.feed_forward.down.weight", 0.5 * std::sqrt(2.0 / (96 + 384))));
  CHECK(spread_of(encoder, "layers.1.feed_forward.up.bias") == 0);
  CHECK(spread_of(encoder, "layers.1.residual.scale") == 1);
  CHECK_FALSE(encoder.parameters().contains("final_norm.weight"));
}

TEST_CASE("a token model keeps the initial values that its stack's variants call for") {
  nn::StackOptions options =
      small_stack([](auto& o) { o.attention = {.talking_heads = true, .gate_values = true}; });
  options.residual.deepnorm = GENERATE(false, true);
  options.attention.zero_init_output = options.feed_forward.zero_init_output =
      !options.residual.deepnorm;
  const auto check = [&](const nn::Module& model, const std::string& place) {
    const nn::Encoder alone(new_root()[place], options);
    for (const std::string name :
         {"layers.0.attention.output.weight", "layers.0.attention.score_mix",
          "layers.0.attention.value_gate.weight", "layers.0.attention.value_gate.bias",
          "layers.1.feed_forward.down.weight"}) {
      CAPTURE(place, name);
      CHECK(same_bits(model.scope()[place].parameters().at(name), alone.parameters().at(name)));
    }
  };
  check(nn::LanguageModel(new_root(), {.vocab = 5, .decoder = options}), "decoder");
  check(nn::TextEncoder(new_root(), {.vocab = 5, .encoder = options}), "encoder");
  nn::StackOptions both = options;
  both.sublayers.context_dropout = 0.1;
  check(nn::Transformer(new_root(), {.vocab = 5, .stack = both}), "encoder");
}

TEST_CASE("variants keep the values that a source gives, and take narrow ones") {
  const nn::StackOptions options = small_stack([](nn::StackOptions& o) {
    o.positions = nn::Positions::dynamic;
    o.glu = true;
    o.norm = nn::Norm::scale;
    o.attention = {.talking_heads = true,
                   .learned_keys = 2,
                   .cosine = nn::CosineOptions{2, true},
                   .head_scale = true,
                   .gate_values = true};
    o.feed_forward = {.glu_multiplier = true, .hidden_norm = true};
    o.residual.deepnorm = true;
  });
  const nn::Decoder narrow(nn::Scope::root({.dtype = DType::bf16}), options);
  const nn::Decoder wide(nn::Scope::root({.seed = 5, .source = nn::fetch_from(narrow.state())}),
                         options);
  const Tensor x = normal(Key(1), {2, 5, 8});
  CHECK_CLOSE(narrow(x, inference), wide(x, inference), 1e-4);
}

TEST_CASE("a stack with the rarer layers takes adapters, and can be quantized") {
  nn::Decoder decoder(nn::Scope::root(), {.dim = 32,
                                          .depth = 1,
                                          .heads = 2,
                                          .positions = nn::Positions::dynamic,
                                          .attention = {.talking_heads = true,
                                                        .shared_kv = true,
                                                        .tensor_product = true,
                                                        .gate_values = true,
                                                        .gate_output = true},
                                          .residual = {.gated = true}});
  const Tensor x = normal(Key(1), {2, 5, 32});
  const Tensor want = decoder(x, inference);
  nn::quantize(decoder, DType::q8_0);
  CHECK(decoder.parameters().at("layers.0.residual.branch.weight").dtype() == DType::q8_0);
  CHECK_CLOSE(decoder(x, inference), want, 0.05);
  const nn::Lora lora(decoder);
  const NamedTensors adapters = lora.parameters();
  const Gradients gradients = backward(probe_loss(decoder(x, training())), adapters);
  for (const NamedTensor& entry : adapters) CHECK(gradients.contains(entry.tensor));
}

TEST_CASE("a gate on the values starts mostly open") {
  const nn::MultiheadAttention plain(new_root(), 8, 2);
  const nn::MultiheadAttention gated(new_root(), 8, 2, {.variants = {.gate_values = true}});
  const Tensor x = noise({5, 8});
  CHECK_CLOSE(gated(x, x, x, inference), plain(x, x, x, inference) / (1 + std::exp(-1.0)), 1e-14);
}

TEST_CASE("ScaleNorm starts with the length of the other norms, and is safe at zero") {
  const nn::ScaleNorm norm(new_root(), 4);
  const Tensor x = variable(f64({0, 3, 0, 4, 0, 0, 0, 0}, {2, 4}));
  CHECK_CLOSE(norm(x), f64({0, 1.2, 0, 1.6, 0, 0, 0, 0}, {2, 4}), 1e-15);
  CHECK(all(is_finite(backward(probe_loss(norm(x)), {x})[x])).item<bool>());
  CHECK_REFUSED(norm(noise({2, 3})), "must end in 4");
}

TEST_CASE("top-k keeps the best scores among those that a query may see") {
  const nn::MultiheadAttention attend(new_root(), 8, 2, {.variants = {.top_k = 2}});
  const Tensor x = noise({5, 8});
  Tensor scores, weights;
  attend(x, x, x, inference, {.causal = true, .scores = &scores, .weights = &weights});
  CHECK(sum(select(weights, 0, 0) > 0, -1).to_vector<Dim>() == std::vector<Dim>{1, 2, 2, 2, 2});
  CHECK(same_bits(topk(select(weights, 1, 4), 2).indices, topk(select(scores, 1, 4), 2).indices));
}

TEST_CASE("each sublayer may have its own rate of layer dropout") {
  const nn::Decoder decoder(
      new_root(), small_stack([](nn::StackOptions& o) {
        o.layer_dropout = 1;
        o.sublayers.each = {{}, {.layer_dropout = 0}, {.layer_dropout = 0}, {}};
      }));
  const Tensor x = noise({1, 3, 8});
  const Tensor memory = variable(noise({1, 2, 8}));
  nn::Trace trace;
  const Tensor y = decoder(x, training(), {.trace = &trace, .memories = {{memory, {}}}});
  for (std::size_t i = 0; i < 4; ++i) {
    CHECK(same_bits(trace.hidden[i], trace.hidden[i + 1]) == (i == 0 || i == 3));
  }
  CHECK_FALSE(backward(probe_loss(y), {memory}).contains(memory));

  const nn::Decoder one(new_root(), small_stack([](nn::StackOptions& o) {
                          o.sublayers.each = {{}, {}, {.layer_dropout = 0.1}, {}};
                        }));
  nn::Cache cache;
  CHECK_REFUSED(one(x, training(), {.cache = &cache}), "layer_dropout");
}

TEST_CASE("context dropout compounds, keeps real tokens, and acts in training only") {
  const nn::Decoder decoder(new_root(), small_stack([](auto& o) {
                              o.custom_layers = "ccc";
                              o.cross_residual_attn = true;
                              o.sublayers.context_dropout = 0.25;
                            }));
  const Tensor x = noise({3, 1, 8});
  nn::Trace trace;
  nn::StackInputs inputs{.context = noise({3, 16, 8}),
                         .context_mask = arange(0, 16) < i64({16, 5, 1}, {3, 1}),
                         .trace = &trace};
  const auto seen_by = [&](std::size_t i) { return any(trace.attention[i] > 0, {1, 2}); };
  decoder(x, training(), inputs);
  const std::vector<std::vector<Dim>> counts{{12, 4, 1}, {9, 3, 1}, {6, 3, 1}};
  for (std::size_t i = 0; i < counts.size(); ++i) {
    CHECK(sum(seen_by(i), -1).to_vector<Dim>() == counts[i]);
    CHECK_FALSE(any(seen_by(i) & ~(i > 0 ? seen_by(i - 1) : inputs.context_mask)).item<bool>());
  }
  const Tensor first = seen_by(2);
  decoder(x, training(2), inputs);
  CHECK_FALSE(same_bits(seen_by(2), first));
  decoder(x, inference, inputs);
  CHECK(same_bits(seen_by(2), inputs.context_mask));
  nn::Cache cache;
  inputs.cache = &cache;
  CHECK_REFUSED(decoder(x, training(), inputs), "context_dropout");
}

TEST_CASE("a post-norm segment with the last one's memories goes on as one text, off its tape") {
  const nn::Positions scheme = GENERATE(nn::Positions::rotary, nn::Positions::dynamic);
  const nn::Decoder decoder(new_root(), small_stack([&](auto& o) {
                              o.positions = scheme;
                              o.norm_position = nn::NormPosition::post;
                            }));
  const Tensor x = noise({2, 7, 8});
  const Tensor mask = arange(0, 7) >= i64({0, 2}, {2, 1});
  nn::Memories memories;
  decoder(slice(x, 1, 0, 4), inference, {.mask = slice(mask, 1, 0, 4), .next_memories = &memories});
  CHECK_FALSE(memories.hidden.at(1).requires_grad());
  const Tensor want = slice(decoder(x, inference, {.mask = mask}), 1, 4, 7);
  const Tensor rest = slice(x, 1, 4, 7);
  CHECK_CLOSE(decoder(rest, inference, {.memories = memories}), want, 1e-12);
  CHECK_CLOSE(decoder(rest, inference, {.positions = arange(4, 7), .memories = memories}), want,
              1e-12);

  CHECK_REFUSED(decoder(rest, inference, {.memories = {{x}}}), "1 memories for 2 self-attention");
  CHECK_REFUSED(decoder(rest, inference, {.memories = {{x, noise({1, 2, 8})}}}),
                "must be f64 [2, length, 8]");
  CHECK_REFUSED(decoder(rest, inference, {.memories = {memories.hidden, mask}}),
                "must be bool [2, 4]");
  CHECK_REFUSED(decoder(rest, inference, {.boundaries = i64({0, 3}), .memories = memories}),
                "packed");
}

TEST_CASE("xPos goes by distance up to its limit in f32, and refuses positions past it") {
  const nn::Decoder decoder(nn::Scope::root(), small_stack([](auto& o) {
                              o.positions = nn::Positions::rotary;
                              o.position_variants.xpos_scale_base = 512;
                            }));
  const Tensor x = variable(normal(Key(1), {1, 5, 8}));
  const auto from = [&](Dim first) {
    const Tensor y = decoder(x, inference, {.positions = arange(first, first + 5)});
    return concat({y, backward(probe_loss(y), {x})[x]}, 0);
  };
  CHECK_CLOSE(from(28'155), from(0), 1e-4);
  CHECK_REFUSED(from(28'156), "must span less than 28160");
}

TEST_CASE("gradients reach talking heads through a cache whose keys and values are frozen") {
  nn::Decoder decoder(new_root(), small_stack([](auto& o) { o.attention.talking_heads = true; }));
  decoder.freeze();
  decoder.unfreeze("*.weight_mix");
  const Tensor x = noise({1, 4, 8});
  nn::Cache cache;
  Tensor y = zeros({1, 0, 8}, in_f64);
  for (Dim at = 0; at < 4; ++at) {
    y = concat({y, decoder(slice(x, 1, at, at + 1), inference, {.cache = &cache})}, 1);
  }
  const NamedTensors mixes = decoder.parameters().matching("*.weight_mix");
  CHECK(gradient_distance(backward(probe_loss(y), mixes),
                          backward(probe_loss(decoder(x, inference)), mixes), mixes) < 1e-12);
}

TEST_CASE("rarer options that contradict others are refused by name") {
  const auto refused = [](const std::function<void(nn::StackOptions&)>& change,
                          const std::string& why) {
    CHECK_REFUSED(nn::Decoder(new_root(), small_stack(change)), why);
  };
  refused([](auto& o) { o.attention.top_k = -1; }, "top_k must not be negative");
  refused([](auto& o) { o.attention.cosine = nn::CosineOptions{3}; }, "must divide head_dim 4");
  refused([](auto& o) { o.qk_norm = o.attention.cosine.emplace().learned_scale = true; },
          "cosine and qk_norm");
  refused([](auto& o) { o.position_variants.also_rotary = true; }, "positions is not a bias");
  refused([](auto& o) { o.position_variants.xpos_scale_base = 9; }, "positions is not rotary");
  refused([](auto& o) { o.position_variants.alibi_heads = 1; }, "positions is not alibi");
  refused([](auto& o) { o.position_variants.dynamic.norm = true; }, "positions is not dynamic");
  refused([](auto& o) { o.residual.deepnorm = o.residual.dual = true; }, "cannot both be set");
  refused([](auto& o) { o.residual.deepnorm = o.attention.zero_init_output = true; },
          "zero_init_output cannot apply");
  refused([](auto& o) { o.residual.dual_scale = 0.5; }, "residual.dual is not");
  refused([](auto& o) { o.residual.scale = infinity; }, "must be finite");
  refused([](auto& o) { o.sandwich_coef = o.sublayers.par_ratio = 2; },
          "par_ratio gives the order");
  refused([](auto& o) { o.sublayers.context_dropout = 0.1; }, "cross_attend is not");
  refused([](auto& o) { o.sublayers.shift_tokens = 8; }, "leaves none of the 8 channels");
  refused([](auto& o) { o.sublayers.each.resize(3); }, "3 overrides in sublayers.each for the 4");
}

TEST_CASE("a text encoder and its decoder start as their variants say") {
  const nn::TextEncoder model(
      new_root(), {.vocab = 5,
                   .max_length = 4,
                   .encoder = {.dim = 16,
                               .depth = 1,
                               .heads = 2,
                               .attention = {.learned_keys = 16, .zero_init_output = true}},
                   .decoder = {.depth = 1}});
  for (const std::string stack : {"encoder", "decoder"}) {
    CHECK(spread_of(model, stack + ".layers.0.attention.output.weight") == 0);
    CHECK(spread_of(model, stack + ".layers.0.attention.learned_keys") > 0.8);
  }
}

TEST_CASE("context dropout refuses a packed context, of which it could drop a whole sequence") {
  const nn::Decoder stack(new_root(), small_stack([](auto& o) {
                            o.cross_attend = true;
                            o.sublayers.context_dropout = 0.5;
                          }));
  const Tensor x = zeros({1, 4, stack.options().dim}, stack.scope().options());
  nn::StackInputs inputs{.context = x};
  inputs.boundaries = i64({0, 2, 4});
  inputs.context_is_packed = true;
  CHECK_REFUSED(stack(x, nn::Pass::training(Key(1)), inputs), "packed context");
}

}  // namespace
}  // namespace reel::test
