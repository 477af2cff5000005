#include <algorithm>

#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

using Tokens = std::vector<Dim>;

/// How often each token is drawn, when their probabilities are 0.1, 0.4, 0.2 and 0.3.
void check_shares(const nn::SamplingOptions& options, const std::vector<double>& weights) {
  const Tensor logits = expand(log(f32({0.1F, 0.4F, 0.2F, 0.3F})), {100, 200, 4});
  const Tensor shares = mean(one_hot(nn::sample(Key(1), logits, options), 4, DType::f64), {0, 1});
  CHECK_CLOSE(shares, f64(weights) / sum(f64(weights)), 0.012);
  CHECK(same_bits(shares == 0, f64(weights) == 0));
}

TEST_CASE("temperature raises the probabilities to its inverse, and 0 is greedy") {
  check_shares({}, {1, 4, 2, 3});
  check_shares({.temperature = 0.5}, {1, 16, 4, 9});
  check_shares({.temperature = 0}, {0, 1, 0, 0});
  check_shares({.temperature = 1e-300}, {0, 1, 0, 0});
}

TEST_CASE("top-k keeps the likeliest tokens") {
  check_shares({.top_k = 2}, {0, 4, 0, 3});
  check_shares({.top_k = 9}, {1, 4, 2, 3});
}

TEST_CASE("top-p keeps the fewest tokens that reach it, after temperature and top-k") {
  check_shares({.top_p = 0.01}, {0, 1, 0, 0});
  check_shares({.top_p = 0.69}, {0, 4, 0, 3});
  check_shares({.top_p = 0.71}, {0, 4, 2, 3});
  check_shares({.top_k = 3, .top_p = 0.71}, {0, 4, 0, 3});
  check_shares({.temperature = 0.5, .top_p = 0.5}, {0, 1, 0, 0});
}

TEST_CASE("sampling never draws a forbidden token, and refuses broken logits and options") {
  const Tensor logits = expand(f64({0, -infinity, 1}), {500, 3});
  CHECK(all(nn::sample(Key(1), logits, {.temperature = 100}) != 1).item<bool>());
  CHECK(all(nn::sample(Key(1), logits, {.top_p = 0.999}) != 1).item<bool>());
  CHECK_REFUSED(nn::sample(Key(1), f64({0, infinity - infinity}), {.temperature = 0}), "NaN");
  CHECK_REFUSED(nn::sample(Key(1), f64({-infinity, -infinity})), "forbids every token");
  CHECK_REFUSED(nn::sample(Key(1), i64({1, 2})), "floating");
  CHECK_REFUSED(nn::sample(Key(1), logits, {.temperature = -1}), "temperature");
  CHECK_REFUSED(nn::sample(Key(1), logits, {.top_k = -1}), "top_k");
  CHECK_REFUSED(nn::sample(Key(1), logits, {.top_p = 0}), "top_p");
}

nn::LanguageModel lively_model(nn::Positions positions, Dim max_length) {
  nn::LanguageModel model(new_root(),
                          {.vocab = 13,
                           .max_length = max_length,
                           .decoder = small_stack([&](auto& o) { o.positions = positions; }),
                           .tie = false});
  model.initialize("*.attention.*", nn::init::normal(0.7));
  scramble(model);
  return model;
}

/// Greedy decoding of one prompt, with no cache and no padding.
Tokens plain_greedy(const nn::LanguageModel& model, Tokens seen, Dim count, Dim context) {
  Tokens continuation;
  while (std::ssize(continuation) < count) {
    if (std::ssize(seen) > context) seen.erase(seen.begin(), seen.end() - (context + 1) / 2);
    const Tensor logits = model(i64(seen, {1, -1}), inference);
    seen.push_back(argmax(select(logits, 1, -1)).item<Dim>());
    continuation.push_back(seen.back());
  }
  return continuation;
}

const std::vector<Tokens> prompts{{3, 1}, {5, 9, 2, 6, 5}, {4}, {1, 2, 3, 4, 5, 6, 7, 8, 9}};

TEST_CASE("generate equals plain decoding of each prompt alone, past the context's end too") {
  using nn::Positions;
  const Positions scheme =
      GENERATE(Positions::none, Positions::rotary, Positions::alibi, Positions::relative);
  const bool learned = scheme == Positions::none;
  const Dim context = GENERATE(1, 7, 40);
  const nn::LanguageModel model = lively_model(scheme, learned ? context : 0);
  const std::vector<Tokens> got = nn::generate(
      Key(1), model, prompts,
      {.max_tokens = 15, .sampling = {.temperature = 0}, .context_length = learned ? 0 : context});
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    CHECK(got[i] == plain_greedy(model, prompts[i], 15, context));
  }
}

TEST_CASE("each continuation ends at its own stop token, and the others go on unchanged") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  std::vector<Tokens> want = nn::generate(Key(1), model, prompts, {.max_tokens = 30});
  const Tokens stops{want[0][2], want[3][9]};
  for (Tokens& tokens : want) {
    tokens.erase(std::find_first_of(tokens.begin(), tokens.end(), stops.begin(), stops.end()),
                 tokens.end());
  }
  CHECK(std::any_of(want.begin(), want.end(),
                    [&](const Tokens& tokens) { return tokens.size() > want[0].size(); }));
  CHECK(nn::generate(Key(1), model, prompts, {.max_tokens = 30, .stop_tokens = stops}) == want);
}

TEST_CASE("a sampled continuation depends on the key and its place, not on the other prompts") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  const nn::GenerateOptions options{.max_tokens = 20};
  const std::vector<Tokens> twice = nn::generate(Key(1), model, {prompts[0], prompts[0]}, options);
  CHECK(twice[0] != twice[1]);
  CHECK(nn::generate(Key(1), model, prompts, options)[0] == twice[0]);
  CHECK(nn::generate(Key(2), model, prompts, options)[0] != twice[0]);
}

TEST_CASE("generate refuses what it cannot continue") {
  const nn::LanguageModel model = lively_model(nn::Positions::none, 8);
  CHECK(nn::generate(Key(1), model, {}).empty());
  CHECK_REFUSED(nn::generate(Key(1), model, {{1}, {}}), "prompt 1 is empty");
  CHECK_REFUSED(nn::generate(Key(1), model, {{13}}), "token 13");
  CHECK_REFUSED(nn::generate(Key(1), model, prompts, {.stop_tokens = {-1}}), "stop_tokens");
  CHECK_REFUSED(nn::generate(Key(1), model, prompts, {.context_length = 9}), "max_length 8");
  CHECK_REFUSED(nn::generate(Key(1), model, prompts, {.max_tokens = -1}), "max_tokens");
}

}  // namespace
}  // namespace reel::test
