#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

constexpr Dim batch = 3;
constexpr Dim length = 7;
constexpr double tolerance = 1e-10;

class Dice {
 public:
  explicit Dice(Dim seed) : key_(Key(0).fold(seed)) {}

  Key key() { return key_.fold(rolls_++); }
  Dim between(Dim low, Dim high) { return randint(key(), {1}, low, high + 1).item<Dim>(); }
  bool one_in(Dim count) { return between(1, count) == 1; }

 private:
  Key key_;
  Dim rolls_ = 0;
};

void choose_order(Dice& dice, nn::StackOptions& o) {
  o.cross_attend = dice.one_in(2);
  o.macaron = dice.one_in(3);
  if (dice.one_in(5)) {
    o.custom_layers = o.cross_attend ? "cafcaa" : "faaf";
  } else {
    o.sandwich_coef = dice.between(0, o.depth - 1);
    o.only_cross = o.cross_attend && dice.one_in(4);
  }
  if (o.cross_attend) {
    o.context_dim = dice.between(3, 9);
    o.cross_residual_attn = dice.one_in(3);
  }
}

nn::StackOptions random_options(Dice& dice) {
  nn::StackOptions o{.dim = dice.between(5, 12), .depth = dice.between(1, 3)};
  o.kv_heads = dice.between(1, 3);
  o.heads = o.kv_heads * dice.between(1, 2);
  o.head_dim = dice.between(2, 6);
  o.value_head_dim = dice.between(1, 5);
  o.attention_bias = dice.one_in(2);
  o.qk_norm = dice.one_in(3);
  o.ff_dim = dice.between(3, 14);
  o.activation = static_cast<Activation>(dice.between(0, static_cast<Dim>(Activation::softmax)));
  o.glu = dice.one_in(3);
  o.ff_bias = dice.one_in(2);
  o.norm = static_cast<nn::Norm>(dice.between(0, 1));
  o.norm_position = static_cast<nn::NormPosition>(dice.between(0, 2));
  o.norm_bias = dice.one_in(2);
  o.norm_eps = 1e-2;
  o.attention_dropout = o.ff_dropout = o.branch_dropout = o.layer_dropout = 0.2;
  o.checkpoint = dice.one_in(3);
  choose_order(dice, o);
  if (o.only_cross && o.sandwich_coef == 0) return o;
  o.window = dice.one_in(3) ? dice.between(1, 5) : 0;
  o.residual_attn = dice.one_in(3);
  o.positions = static_cast<nn::Positions>(dice.between(0, 3));
  if (o.positions == nn::Positions::rotary) o.rotary_dims = 2 * dice.between(1, o.head_dim / 2);
  if (o.positions != nn::Positions::relative) return o;
  o.relative_buckets = dice.between(4, 7);
  o.relative_max_distance = dice.between(4, 9);
  return o;
}

void add_variants(Dice& dice, nn::StackOptions& o) {
  o.attention = {.talking_heads = dice.one_in(4),
                 .top_k = dice.one_in(4) ? 3 : 0,
                 .learned_keys = dice.one_in(3) ? 2 : 0,
                 .zero_key = dice.one_in(3),
                 .shared_kv = dice.one_in(4),
                 .tensor_product = dice.one_in(4),
                 .head_scale = dice.one_in(4),
                 .gate_values = dice.one_in(4),
                 .gate_output = dice.one_in(4)};
  if (o.attention.shared_kv) o.value_head_dim = o.head_dim;
  if (!o.qk_norm && dice.one_in(4)) o.attention.cosine = {.learned_scale = true};
  o.feed_forward = {.glu_multiplier = o.glu && dice.one_in(2), .hidden_norm = dice.one_in(4)};
  if (dice.one_in(4)) o.norm = nn::Norm::scale;
  o.residual = {.learned_scale = dice.one_in(3), .gated = dice.one_in(4), .dual = dice.one_in(4)};
  if (o.residual.dual) o.norm_position = nn::NormPosition::post;
  o.sublayers.shift_tokens = dice.between(0, 2);
  if (o.cross_attend) o.sublayers.context_dropout = 0.3;
  if (o.only_cross) return;
  if (o.positions == nn::Positions::none && dice.one_in(2)) o.positions = nn::Positions::dynamic;
  if (o.positions == nn::Positions::alibi) {
    o.position_variants = {.also_rotary = true, .alibi_heads = 1};
    o.rotary_dims = 2;
  }
}

/// The inputs of one call.
struct Batch {
  Tensor x;
  nn::StackInputs inputs;

  Batch rows(const Tensor& chosen) const {
    Batch result = *this;
    nn::StackInputs& in = result.inputs;
    for (Tensor* part : {&result.x, &in.mask, &in.allow, &in.positions, &in.context,
                         &in.context_mask, &in.memories.mask}) {
      if (part->defined()) *part = index_select(*part, 0, chosen);
    }
    for (Tensor& memory : in.memories.hidden) memory = index_select(memory, 0, chosen);
    return result;
  }

  /// The tokens from `start` to `stop`, for a cache that holds the earlier ones.
  Batch tokens(Dim start, Dim stop, nn::Cache* cache) const {
    Batch result = *this;
    nn::StackInputs& in = result.inputs;
    for (Tensor* part : {&result.x, &in.mask, &in.allow, &in.positions}) {
      if (part->defined()) *part = slice(*part, 1, start, stop);
    }
    if (in.allow.defined()) in.allow = slice(in.allow, 2, 0, in.allow.size(2) - length + stop);
    // A mask may come and go from call to call.
    if (in.mask.defined() && all(in.mask).item<bool>()) in.mask = {};
    if (start > 0) in.context = in.context_mask = {};
    in.cache = cache;
    return result;
  }

  Tensor through(const nn::Stack& stack, const nn::Pass& pass = inference) const {
    return stack(x, pass, inputs);
  }
};

Batch random_batch(Dice& dice, const nn::StackOptions& o) {
  nn::StackInputs inputs;
  if (dice.one_in(2)) inputs.mask = bernoulli(dice.key(), {batch, length}, 0.75);
  if (dice.one_in(4)) inputs.allow = bernoulli(dice.key(), {batch, length, length}, 0.7);
  if (dice.one_in(3)) inputs.positions = randint(dice.key(), {batch, length}, 0, 20);
  if (o.cross_attend) {
    inputs.context = normal(dice.key(), {batch, 4, o.context_dim}, in_f64);
    if (dice.one_in(2)) inputs.context_mask = bernoulli(dice.key(), {batch, 4}, 0.6);
  }
  return {normal(dice.key(), {batch, length, o.dim}, in_f64), inputs};
}

void add_memories(Dice& dice, const nn::Stack& stack, Batch& all) {
  nn::Memories& memories = all.inputs.memories;
  stack(all.x, inference, {.context = all.inputs.context, .next_memories = &memories});
  if (memories.hidden.empty()) return;
  Dim kept = 3;
  for (Tensor& memory : memories.hidden) {
    memory = normal(dice.key(), {batch, kept, memory.size(2)}, in_f64);
    if (!stack.options().residual_attn) kept = dice.between(0, 3);
  }
  if (dice.one_in(2)) memories.mask = bernoulli(dice.key(), {batch, 3}, 0.7);
  if (all.inputs.allow.defined())
    all.inputs.allow = bernoulli(dice.key(), {batch, length, 3 + length}, 0.7);
}

/// Calls `check(stack, batch)` for many seeded choices of options and inputs. The later ones have
/// the rarer options too.
template <class Stack>
void for_random(const std::function<void(const Stack&, const Batch&)>& check) {
  for (Dim seed = 0; seed < 140; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    nn::StackOptions options = random_options(dice);
    if (seed >= 80) add_variants(dice, options);
    if (seed >= 80 && std::is_same_v<Stack, nn::Decoder> &&
        options.positions == nn::Positions::rotary) {
      options.position_variants.xpos_scale_base = 8;
    }
    const Stack stack(new_root(), options);
    scramble(stack);
    Batch all = random_batch(dice, stack.options());
    if (seed >= 80 && dice.one_in(3)) add_memories(dice, stack, all);
    check(stack, all);
  }
}

Tensor in_parts(const nn::Decoder& decoder, const Batch& all, const std::vector<Dim>& sizes) {
  nn::Cache cache;
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  for (const Dim size : sizes) {
    parts.push_back(all.tokens(cache.length(), cache.length() + size, &cache).through(decoder));
  }
  return concat(parts, 1);
}

void check_same_with_gradients(const Tensor& got, const Tensor& want, const nn::Module& module) {
  CHECK_CLOSE(got, want, tolerance);
  const NamedTensors parameters = module.parameters();
  CHECK(gradient_distance(backward(probe_loss(got), parameters),
                          backward(probe_loss(want), parameters), parameters) < tolerance);
}

TEMPLATE_TEST_CASE("fused equals composed, in training too", "", nn::Encoder, nn::Decoder) {
  for_random<TestType>([](const nn::Stack& stack, const Batch& all) {
    const Tensor composed = [&] {
      const NoFusion no_fusion;
      return all.through(stack, training());
    }();
    check_same_with_gradients(all.through(stack, training()), composed, stack);
  });
}

TEST_CASE("checkpointing and tracing change no output or gradient, in training too") {
  for_random<nn::Decoder>([](const nn::Decoder& decoder, const Batch& all) {
    nn::StackOptions options = decoder.options();
    options.checkpoint = !options.checkpoint;
    const nn::Decoder other(new_root(), options);
    scramble(other);
    nn::Trace trace;
    Batch traced = all;
    traced.inputs.trace = &trace;
    const Tensor got = traced.through(other, training(2));
    const Tensor want = all.through(decoder, training(2));
    CHECK_CLOSE(got, want, tolerance);
    CHECK(trace.hidden.size() == trace.attention.size() + 1);

    const Gradients got_gradients = backward(probe_loss(got), other.parameters());
    Gradients renamed;
    for (const auto& [name, parameter, aliases] : other.parameters()) {
      if (!got_gradients.contains(parameter)) continue;
      renamed.set(decoder.parameters().at(name), got_gradients[parameter]);
    }
    CHECK(gradient_distance(renamed, backward(probe_loss(want), decoder.parameters()),
                            decoder.parameters()) < tolerance);
  });
}

TEST_CASE("cached equals uncached, for 7 tokens at once, singly or as 3 + 1 + 3") {
  for_random<nn::Decoder>([](const nn::Decoder& decoder, const Batch& all) {
    const Tensor want = all.through(decoder);
    check_same_with_gradients(in_parts(decoder, all, {3, 1, 3}), want, decoder);
    const NoGrad no_grad;
    CHECK_CLOSE(in_parts(decoder, all, {7}), want, 1e-12);
    CHECK_CLOSE(in_parts(decoder, all, {1, 1, 1, 1, 1, 1, 1}), want, 1e-12);
    CHECK_CLOSE(in_parts(decoder, all, {3, 1, 3}), want, 1e-12);
  });
}

TEST_CASE("a reordered cache equals one that was filled in that order") {
  for_random<nn::Decoder>([](const nn::Decoder& decoder, const Batch& all) {
    const NoGrad no_grad;
    const Tensor rows = i64({2, 0, 2, 2});
    nn::Cache cache;
    all.tokens(0, 3, &cache).through(decoder);
    all.tokens(3, 4, &cache).through(decoder);
    cache.reorder(rows);
    CHECK_CLOSE(all.rows(rows).tokens(4, 6, &cache).through(decoder),
                slice(all.rows(rows).through(decoder), 1, 4, 6), 1e-12);
  });
}

TEMPLATE_TEST_CASE("batched equals alone, and padding changes nothing", "", nn::Encoder,
                   nn::Decoder) {
  for_random<TestType>([](const nn::Stack& stack, const Batch& all) {
    const NoGrad no_grad;
    const Batch row = all.rows(i64({1}));
    CHECK_CLOSE(row.through(stack), slice(all.through(stack), 0, 1, 2), 1e-12);

    Batch padded = row;
    padded.inputs.allow = padded.inputs.positions = {};
    // Padding on the left moves the tokens away from learned keys and from memories.
    const Dim start =
        stack.options().attention.learned_keys > 0 || !all.inputs.memories.hidden.empty() ? 0 : 2;
    padded.inputs.mask = unsqueeze((arange(0, length) >= start) & (arange(0, length) < 6), 0);
    Batch bare{slice(row.x, 1, start, 6), padded.inputs};
    bare.inputs.mask = {};
    CHECK_CLOSE(slice(padded.through(stack), 1, start, 6), bare.through(stack), 1e-12);
  });
}

TEMPLATE_TEST_CASE("packed equals apart, and chosen rows or the usual positions change nothing", "",
                   nn::Encoder, nn::Decoder) {
  for_random<TestType>([](const nn::Stack& stack, Batch all) {
    const NoGrad no_grad;
    nn::StackInputs& in = all.inputs;
    in.positions = {};
    const Tensor whole = all.through(stack);
    Batch chosen = all;
    chosen.inputs.positions = arange(0, length);
    chosen.inputs.rows = i64({5, 1});
    CHECK_CLOSE(chosen.through(stack), index_select(whole, 1, chosen.inputs.rows), tolerance);

    in.allow = {};
    in.memories = {};
    std::vector<Tensor> apart;
    for (const auto& [start, stop] : {std::pair<Dim, Dim>{0, 4}, {4, 5}, {5, length}}) {
      Batch part{slice(all.x, 1, start, stop), in};
      if (in.mask.defined()) part.inputs.mask = slice(in.mask, 1, start, stop);
      apart.push_back(part.through(stack));
    }
    in.boundaries = i64({0, 4, 4, 5, length});
    CHECK_CLOSE(all.through(stack), concat(apart, 1), tolerance);
    in.positions = i64({0, 1, 2, 3, 0, 0, 1});
    CHECK_CLOSE(all.through(stack), concat(apart, 1), tolerance);
  });
}

TEST_CASE("a later token never changes an earlier output, in training too") {
  for_random<nn::Decoder>([](const nn::Decoder& decoder, const Batch& all) {
    const NoGrad no_grad;
    const Batch changed{clone(all.x), all.inputs};
    assign(slice(changed.x, 1, 4, length), 50 * noise({3, all.x.size(2)}));
    const Tensor before = all.through(decoder, training());
    const Tensor after = changed.through(decoder, training());
    CHECK(same_bits(slice(after, 1, 0, 4), slice(before, 1, 0, 4)));
    CHECK_FALSE(same_bits(after, before));
  });
}

}  // namespace
}  // namespace reel::test
