#include "cpu/paths.hpp"
#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

using nn::Positions;

TEST_CASE("contradictory options are refused at construction") {
  using Options = nn::StackOptions;
  const auto build = [](Options options) {
    options.dim = 6;
    options.depth = options.heads = 2;
    return nn::Encoder(new_root(), options);
  };
  CHECK_REFUSED(nn::Decoder(new_root(), {.dim = 8, .heads = 2}), "depth must be positive");
  CHECK_REFUSED(nn::Decoder(new_root(), {.dim = 1, .depth = 1, .heads = 2}), "set head_dim");
  CHECK_REFUSED(build({.kv_heads = 3}), "must divide");
  CHECK_REFUSED(build({.window = -1}), "window");
  CHECK_REFUSED(build({.positions = Positions::rotary}), "rotary_dims 3 must be even");
  CHECK_REFUSED(build({.positions = Positions::rotary, .rotary_dims = 4}), "at most head_dim 3");
  CHECK_REFUSED(build({.rotary_dims = 2}), "positions is not rotary");
  CHECK_REFUSED(build({.rotary_base = 500000}), "rotary_base is set");
  CHECK_REFUSED(build({.relative_buckets = 8}), "relative_buckets is set");
  CHECK_REFUSED(build({.relative_max_distance = 64}), "relative_max_distance is set");
  CHECK_REFUSED(build({.positions = Positions::relative, .relative_buckets = 3}), "at least 4");
  CHECK_REFUSED(build({.positions = Positions::relative, .relative_max_distance = 8}), "[9, ");
  CHECK_REFUSED(build({.only_cross = true}), "needs cross_attend");
  CHECK_REFUSED(build({.context_dim = 5}), "context_dim is set");
  CHECK_REFUSED(build({.cross_residual_attn = true}), "no cross-attention");
  CHECK_REFUSED(build({.cross_attend = true, .only_cross = true, .residual_attn = true}),
                "no self-attention");
  CHECK_REFUSED(build({.sandwich_coef = 3}), "exceeds depth");
  CHECK_REFUSED(build({.cross_attend = true, .sandwich_coef = 2}), "'aaff' have no cross");
  CHECK_REFUSED(build({.custom_layers = "axf"}), "only a, c and f");
  CHECK_REFUSED(build({.sandwich_coef = 1, .custom_layers = "af"}), "whole order");
  CHECK_REFUSED(build({.layer_dropout = 1.5}), "layer_dropout");
}

TEST_CASE("options() has every default filled in, and builds the same stack again") {
  const nn::Decoder decoder(new_root(), {.dim = 9, .depth = 1, .heads = 2});
  const nn::StackOptions& options = decoder.options();
  CHECK(options.value_head_dim == 4);
  CHECK(options.ff_dim == 36);
  CHECK(options.activation == Activation::gelu);
  CHECK(nn::Decoder(new_root(), options).tree() == decoder.tree());
}

TEST_CASE("inputs of the wrong shape or dtype are refused by name") {
  const nn::Encoder encoder(new_root(), small_stack([](auto& o) { o.cross_attend = true; }));
  const Tensor x = noise({2, 3, 8});
  const Tensor wrong = ones({3, 2}, {DType::boolean});
  nn::Cache cache;
  CHECK_REFUSED(encoder(noise({3, 8}), inference), "[batch, length, 8], not [3, 8]");
  CHECK_REFUSED(encoder(x, inference, {.mask = ones({3, 3}) > 0}), "queries by keys as allow");
  CHECK_REFUSED(encoder(x, inference, {.mask = wrong}), "mask must be bool [2, 3]");
  CHECK_REFUSED(encoder(x, inference, {.mask = ones({2, 3})}), "not f32 [2, 3]");
  CHECK_REFUSED(encoder(x, inference, {.allow = wrong}), "allow must be bool [3, 3] or");
  CHECK_REFUSED(encoder(x, inference, {.positions = arange(0, 4)}), "i64 [3] or [2, 3]");
  CHECK_REFUSED(encoder(x, inference), "needs a context");
  CHECK_REFUSED(encoder(x, inference, {.context = noise({1, 3, 8})}), "[2, length, 8]");
  CHECK_REFUSED(encoder(x, inference, {.context = x, .context_mask = wrong}), "context_mask");
  CHECK_REFUSED(encoder(x, inference, {.context = x, .cache = &cache}), "for a Decoder");
}

TEST_CASE("packed sequences, with a pairwise mask and their own positions, run as if alone") {
  const Positions scheme = GENERATE(Positions::rotary, Positions::alibi, Positions::relative);
  const nn::Encoder encoder(new_root(), small_stack([&](auto& o) { o.positions = scheme; }));
  const Tensor x = noise({1, 5, 8});
  const Tensor sequence = i64({0, 1, 0, 1, 1});
  const Tensor pairs = unsqueeze(sequence, 1) == sequence;
  const Tensor second = i64({1, 3, 4});
  for (const Shape& shape : {Shape{5, 5}, Shape{1, 5, 5}, Shape{1, 2, 5, 5}}) {
    const Tensor packed =
        encoder(x, inference, {.allow = expand(pairs, shape), .positions = i64({0, 0, 1, 1, 2})});
    CHECK_CLOSE(index_select(packed, 1, second), encoder(index_select(x, 1, second), inference),
                1e-12);
  }
}

TEST_CASE("turning gradients off does not change an encoder's output, even at padding") {
  const nn::Encoder encoder(new_root(), small_stack());
  const Tensor x = noise({1, 3, 8});
  const nn::StackInputs inputs{.mask = booleans({true, true, false}, {1, 3})};
  const Tensor recorded = encoder(x, inference, inputs);
  const NoGrad no_grad;
  CHECK(same_bits(encoder(x, inference, inputs), recorded));
}

TEST_CASE("masks, windows and position biases all go through the fused attention kernel") {
  const Positions scheme = GENERATE(Positions::rotary, Positions::alibi, Positions::relative);
  const nn::Decoder decoder(new_root(), small_stack([&](auto& o) {
                              o.positions = scheme;
                              o.window = 2;
                              o.attention_dropout = 0.1;
                            }));
  const Dim before = detail::times_taken(detail::Path::attention);
  decoder(noise({1, 3, 8}), training(), {.mask = booleans({false, true, true}, {1, 3})});
  CHECK(detail::times_taken(detail::Path::attention) == before + 2);
}

TEST_CASE("a checkpointed stack keeps far less for backward, and leaks nothing") {
  const Tensor x = noise({4, 32, 32});
  const auto kept_bytes = [&](bool checkpoint) {
    const nn::Decoder decoder(
        new_root(),
        {.dim = 32, .depth = 4, .heads = 2, .residual_attn = true, .checkpoint = checkpoint});
    const Dim before = memory_stats().live_bytes;
    Tensor y = decoder(x, training());
    const Dim kept = memory_stats().live_bytes - before;
    y = {};
    CHECK(memory_stats().live_bytes == before);
    return kept;
  };
  CHECK(3 * kept_bytes(true) < kept_bytes(false));
}

TEST_CASE("an empty batch or sequence gives an empty output") {
  const Positions scheme = GENERATE(Positions::rotary, Positions::alibi, Positions::relative);
  const nn::Decoder decoder(new_root(), small_stack([&](auto& o) { o.positions = scheme; }));
  for (const Shape& shape : {Shape{0, 3, 8}, Shape{2, 0, 8}}) {
    nn::Cache cache;
    CHECK(decoder(noise(shape), inference).shape() == shape);
    CHECK(decoder(noise(shape), inference, {.cache = &cache}).shape() == shape);
  }
}

}  // namespace
}  // namespace reel::test
