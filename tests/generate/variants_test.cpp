#include "generate/engines.hpp"

namespace reel::test {
namespace {

TEST_CASE("an engine refuses the variants of attention that its pages cannot serve, by name") {
  const auto refused = [](const nn::AttentionVariants& variants, const std::string& name) {
    const nn::LanguageModel model(
        nn::Scope::root(),
        {.vocab = 5, .decoder = {.dim = 4, .depth = 1, .heads = 2, .attention = variants}});
    CHECK_REFUSED(nn::generate(Key(1), model, Sequences{{1, 2}}, {.max_tokens = 2}),
                  "paged cache cannot serve " + name);
  };
  refused({.talking_heads = true}, "talking_heads");
  refused({.top_k = 2}, "top_k");
  refused({.learned_keys = 1}, "learned_keys");
  refused({.zero_key = true}, "zero_key");

  const nn::LanguageModel model = lively_model(nn::Positions::none, 0);
  nn::Engine engine(
      [&](const Tensor& ids, nn::StackInputs inputs) {
        inputs.memories.hidden.assign(2, zeros({1, 1, 8}, in_f64));
        return model(ids, inference, inputs);
      },
      model);
  CHECK_REFUSED((engine.add(greedy({1}, 1)), engine.step()), "paged cache cannot serve memories");
}

TEST_CASE("beams that share a context and shift tokens score as a plain call does") {
  const nn::Transformer model =
      lively(nn::Transformer(nn::Scope::root({.seed = 1, .dtype = DType::f64}),
                             {.vocab = 13,
                              .stack = {.dim = 8,
                                        .depth = 2,
                                        .heads = 2,
                                        .attention = {.gate_values = true},
                                        .sublayers = {.shift_tokens = 1}}}));
  const Sequences sources{{3, 4, 5}, {6, 7}};
  nn::BeamOptions options{.beam = 3, .max_tokens = {20}};
  options.start_token = 1;
  const std::vector<nn::Hypotheses> results = nn::beam_search(model, sources, options);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const nn::Hypothesis& best = results.at(i).at(0);
    Tokens target{1};
    target.insert(target.end(), best.tokens.begin(), best.tokens.end() - 1);
    const Tensor logits = model(i64(sources[i], {1, -1}), i64(target, {1, -1}), inference);
    CHECK_CLOSE(f64({best.log_probability}, {}),
                sum(gather(log_softmax(logits), 2, i64(best.tokens, {1, -1, 1}))), 1e-9);
  }
}

TEST_CASE("an engine does not keep the keys of xPos as f16") {
  const nn::LanguageModel model(nn::Scope::root(),
                                {.vocab = 5,
                                 .decoder = {.dim = 4,
                                             .depth = 1,
                                             .heads = 2,
                                             .positions = nn::Positions::rotary,
                                             .position_variants = {.xpos_scale_base = 8}}});
  CHECK_REFUSED(nn::Engine(model, {.cache_dtype = DType::f16}), "cache them as bf16");
  CHECK(nn::Engine(model, {.cache_dtype = DType::bf16}).is_idle());
}

}  // namespace
}  // namespace reel::test
