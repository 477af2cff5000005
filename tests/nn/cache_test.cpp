#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

const nn::StackOptions rotary_stack =
    small_stack([](auto& o) { o.positions = nn::Positions::rotary; });

TEST_CASE("a language model gives the same logits for 7 tokens at once, singly or as 3 + 1 + 3") {
  using nn::Positions;
  const Positions scheme =
      GENERATE(Positions::none, Positions::rotary, Positions::alibi, Positions::relative);
  const nn::LanguageModel model(new_root(),
                                {.vocab = 11,
                                 .max_length = scheme == Positions::none ? 7 : 0,
                                 .decoder = small_stack([&](auto& o) { o.positions = scheme; })});
  scramble(model);
  const NoGrad no_grad;
  const Tensor ids = randint(Key(1), {2, 7}, 0, 11);
  for (const std::vector<Dim>& sizes : {std::vector<Dim>{7}, std::vector<Dim>(7, 1), {3, 1, 3}}) {
    nn::Cache cache;
    std::vector<Tensor> logits;
    for (const Tensor& part : split(ids, 1, sizes)) {
      logits.push_back(model(part, inference, {.cache = &cache}));
    }
    CHECK(cache.length() == 7);
    CHECK_CLOSE(concat(logits, 1), model(ids, inference), 1e-12);
  }
}

TEST_CASE("a Transformer decodes token by token, reading its context once") {
  const nn::Transformer model(new_root(),
                              {.vocab = 11, .max_length = GENERATE(0, 5), .stack = small_stack()});
  const NoGrad no_grad;
  const Tensor source = randint(Key(1), {2, 3}, 0, 11);
  const Tensor target = randint(Key(2), {2, 5}, 0, 11);
  const Tensor mask = booleans({true, true, true, true, false, false}, {2, 3});
  const Tensor want = model(source, target, inference, {.source = mask});
  nn::Cache cache;
  nn::StackInputs inputs{.context = model.encode(source, inference, {.mask = mask}),
                         .context_mask = mask,
                         .cache = &cache};
  for (Dim at = 0; at < 5; ++at) {
    CHECK_CLOSE(model.decode(slice(target, 1, at, at + 1), inference, inputs),
                slice(want, 1, at, at + 1), 1e-12);
    assign(inputs.context, 0);
    assign(mask, false);
  }
}

TEST_CASE("copies of a cache continue on their own") {
  const nn::Decoder decoder(new_root(), rotary_stack);
  const NoGrad no_grad;
  const Tensor start = noise({1, 5, 8});
  nn::Cache original;
  // Two calls leave spare room, which the copies then compete for.
  for (const Tensor& part : split(start, 1, {4, 1})) decoder(part, inference, {.cache = &original});
  std::vector<nn::Cache> caches(3, original);
  std::vector<Tensor> texts(3, start);
  for (std::uint64_t step = 0; step < 12; ++step) {
    const Tensor token = noise({1, 1, 8}, step + 2);
    Tensor& text = texts[step % 3];
    text = concat({text, token}, 1);
    CHECK_CLOSE(decoder(token, inference, {.cache = &caches[step % 3]}),
                slice(decoder(text, inference), 1, -1, text.size(1)), 1e-12);
  }
  CHECK(original.length() == 5);
}

TEST_CASE("appending reallocates only when the length doubles") {
  nn::KeyValues cache;
  const Tensor tokens = noise({1, 2, 64, 16});
  Dim growths = 0;
  for (const Tensor& token : split(tokens, 2, std::vector<Dim>(64, 1))) {
    // Holding the old tensors makes any new allocation show.
    const std::vector<Tensor> old{cache.keys(), cache.values()};
    const Dim before = memory_stats().live_bytes;
    cache.append(token, token, false);
    growths += memory_stats().live_bytes > before ? 1 : 0;
  }
  CHECK(growths == 7);
  CHECK(same_bits(cache.values(), tokens));
  CHECK_REFUSED(cache.append(noise({1, 3, 1, 16}), noise({1, 3, 1, 16}), false), "cannot continue");
  CHECK_REFUSED(cache.append(tokens, noise({1, 2, 1, 16}), false), "must both be");
}

TEST_CASE("gradients pass through a cache whose keys and values are frozen") {
  nn::Decoder decoder(new_root(), rotary_stack);
  decoder.freeze();
  decoder.unfreeze("*.query.weight");
  const Tensor x = noise({1, 4, 8});
  nn::Cache cache;
  std::vector<Tensor> parts;
  for (const Tensor& token : split(x, 1, {1, 1, 1, 1})) {
    parts.push_back(decoder(token, inference, {.cache = &cache}));
  }
  const NamedTensors parameters = decoder.parameters();
  CHECK(gradient_distance(backward(probe_loss(concat(parts, 1)), parameters),
                          backward(probe_loss(decoder(x, inference)), parameters),
                          parameters) < 1e-12);
}

TEST_CASE("a call that throws leaves the cache as it was") {
  nn::Decoder decoder(new_root(), rotary_stack);
  const NoGrad no_grad;
  const Tensor x = noise({2, 4, 8});
  const std::vector<Tensor> parts = split(x, 1, {2, 1, 1});
  nn::Cache cache;
  decoder(parts[0], inference, {.cache = &cache});
  decoder(parts[1], inference, {.cache = &cache});
  {
    // This fails in the last op, after every layer has appended.
    const DetectAnomalies detect;
    const Tensor bias = decoder.parameters().at("final_norm.bias");
    const Tensor weight = decoder.parameters().at("final_norm.weight");
    assign(bias, 1.7e308);
    assign(weight, 1.7e308);
    CHECK_REFUSED(decoder(noise({2, 1, 8}, 2), inference, {.cache = &cache}), "final_norm");
    assign(bias, 0);
    assign(weight, 1);
  }
  CHECK_THROWS_AS(cache.reorder(i64({0, 2})), Error);
  CHECK(cache.length() == 3);
  CHECK_CLOSE(decoder(parts[2], inference, {.cache = &cache}),
              slice(decoder(x, inference), 1, 3, 4), 1e-12);
}

TEST_CASE("a loss that refuses its targets leaves the cache as it was") {
  const nn::LanguageModel model(new_root(), {.vocab = 5, .decoder = rotary_stack});
  const Tensor ids = i64({1, 2}, {1, 2});
  nn::Cache cache;
  model.loss(ids, ids, inference, {.cache = &cache});
  CHECK_REFUSED(model.loss(ids, ids + 9, inference, {.cache = &cache}), "targets");
  CHECK(cache.length() == 2);
}

TEST_CASE("a cache is refused where it would give wrong numbers") {
  const nn::Decoder decoder(new_root(), small_stack([](auto& o) { o.layer_dropout = 0.1; }));
  const Tensor x = noise({2, 1, 8});
  nn::Cache cache;
  const nn::StackInputs inputs{.cache = &cache};
  CHECK_REFUSED(decoder(x, training(), inputs), "layer_dropout");
  decoder(x, inference, inputs);
  CHECK_REFUSED(decoder(noise({3, 1, 8}), inference, inputs), "the cache has 2 rows");
  CHECK_REFUSED(nn::Decoder(new_root(), small_stack())(x, inference, inputs), "another Decoder");
  CHECK_REFUSED(cache.reorder(f64({0})), "rows must be i64");
}

}  // namespace
}  // namespace reel::test
