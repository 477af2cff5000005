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

/// The inputs of one call.
struct Batch {
  Tensor x;
  nn::StackInputs inputs;

  Batch rows(const Tensor& chosen) const {
    Batch result = *this;
    nn::StackInputs& in = result.inputs;
    for (Tensor* part :
         {&result.x, &in.mask, &in.allow, &in.positions, &in.context, &in.context_mask}) {
      if (part->defined()) *part = index_select(*part, 0, chosen);
    }
    return result;
  }

  /// The tokens from `start` to `stop`, for a cache that holds the earlier ones.
  Batch tokens(Dim start, Dim stop, nn::Cache* cache) const {
    Batch result = *this;
    nn::StackInputs& in = result.inputs;
    for (Tensor* part : {&result.x, &in.mask, &in.allow, &in.positions}) {
      if (part->defined()) *part = slice(*part, 1, start, stop);
    }
    if (in.allow.defined()) in.allow = slice(in.allow, 2, 0, stop);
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

/// Calls `check(stack, batch)` for many seeded choices of options and inputs.
template <class Stack>
void for_random(const std::function<void(const Stack&, const Batch&)>& check) {
  for (Dim seed = 0; seed < 80; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Stack stack(new_root(), random_options(dice));
    scramble(stack);
    check(stack, random_batch(dice, stack.options()));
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
    padded.inputs.mask = booleans({false, false, true, true, true, true, false}, {1, length});
    Batch bare{slice(row.x, 1, 2, 6), padded.inputs};
    bare.inputs.mask = {};
    CHECK_CLOSE(slice(padded.through(stack), 1, 2, 6), bare.through(stack), 1e-12);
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
