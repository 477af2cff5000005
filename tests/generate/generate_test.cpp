#include <algorithm>
#include <set>
#include <thread>

#include "generate/models.hpp"

namespace reel::test {
namespace {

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

TEST_CASE("top-p over a large vocabulary keeps its tail of equal tokens up to the sum") {
  // One token of 0.5, then 1,000 of 0.0005 each, of which 201 are needed to pass 0.6002.
  const Tensor logits = log(concat({f64({0.5}), full({1000}, 0.0005, in_f64)}, 0));
  const Tensor tokens = nn::sample(Key(1), expand(logits, {4000, 1001}), {.top_p = 0.6002});
  CHECK(max(tokens).item<Dim>() <= 201);
  CHECK(max(tokens).item<Dim>() >= 195);
  CHECK_CLOSE(mean(cast(tokens == 0, DType::f64)), f64({0.5 / 0.6005}, {}), 0.01);
}

/// Greedy decoding of one prompt, with no cache and no padding.
Tokens plain_greedy(const nn::LanguageModel& model, Tokens seen, Dim count, Dim context,
                    double penalty = 1) {
  const Tokens prompt = seen;
  Tokens continuation;
  while (std::ssize(continuation) < count) {
    if (std::ssize(seen) > context) seen.erase(seen.begin(), seen.end() - (context + 1) / 2);
    auto logits = select(model(i64(seen, {1, -1}), inference), 1, -1).to_vector<double>();
    std::set<Dim> repeats(prompt.begin(), prompt.end());
    repeats.insert(continuation.begin(), continuation.end());
    for (const Dim token : repeats) logits[token] *= logits[token] < 0 ? penalty : 1 / penalty;
    seen.push_back(argmax(f64(logits)).item<Dim>());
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
  const auto got = nn::generate(
      Key(1), model, prompts,
      {.max_tokens = 15, .sampling = {.temperature = 0}, .context_length = learned ? 0 : context});
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    CHECK(got[i].tokens == plain_greedy(model, prompts[i], 15, context));
  }
}

TEST_CASE("a continuation counts the tokens that the context lost, at once and later") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  const auto dropped = [&](Dim prompt_length, Dim max_tokens) {
    // The short prompt beside it never loses a token to its neighbour's cut.
    const auto got = nn::generate(Key(1), model, {Tokens(prompt_length, 1), {2}},
                                  {.max_tokens = max_tokens, .context_length = 8});
    CHECK(got[1].dropped_from_prompt + got[1].dropped_later == 0);
    return Tokens{got[0].dropped_from_prompt, got[0].dropped_later};
  };
  CHECK(dropped(8, 1) == Tokens{0, 0});
  CHECK(dropped(9, 1) == Tokens{5, 0});
  CHECK(dropped(30, 1) == Tokens{26, 0});
  CHECK(dropped(8, 2) == Tokens{0, 5});
  CHECK(dropped(8, 7) == Tokens{0, 10});
  CHECK(dropped(9, 6) == Tokens{5, 5});
}

TEST_CASE("each continuation ends at its own stop token, and the others go on unchanged") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  auto want = nn::generate(Key(1), model, prompts, {.max_tokens = 30});
  const Tokens stops{want[0].tokens[2], want[3].tokens[9]};
  for (nn::Continuation& continuation : want) {
    Tokens& tokens = continuation.tokens;
    tokens.erase(std::find_first_of(tokens.begin(), tokens.end(), stops.begin(), stops.end()),
                 tokens.end());
    if (tokens.size() < 30) continuation.ending = nn::Ending::end_token;
  }
  CHECK(std::any_of(want.begin(), want.end(), [&](const nn::Continuation& other) {
    return other.tokens.size() > want[0].tokens.size();
  }));
  CHECK(nn::generate(Key(1), model, prompts, {.max_tokens = 30, .end_tokens = stops}) == want);
}

TEST_CASE("a sampled continuation depends on the key and its place, not on the other prompts") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  const nn::GenerateOptions options{.max_tokens = 20};
  const auto twice = nn::generate(Key(1), model, {prompts[0], prompts[0]}, options);
  CHECK(twice[0] != twice[1]);
  CHECK(nn::generate(Key(1), model, prompts, options)[0] == twice[0]);
  CHECK(nn::generate(Key(2), model, prompts, options)[0] != twice[0]);
}

TEST_CASE("the repetition penalty counts each token of the whole text once, and no padding") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  const double penalty = GENERATE(0.5, 1.6, 20.0);
  const auto got = nn::generate(Key(1), model, prompts,
                                {.max_tokens = 15,
                                 .sampling = {.temperature = 0},
                                 .repetition_penalty = penalty,
                                 .context_length = 7});
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    CHECK(got[i].tokens == plain_greedy(model, prompts[i], 15, 7, penalty));
  }
  CHECK(got[0].tokens != plain_greedy(model, prompts[0], 15, 7));
}

TEST_CASE("the callback sees each token, and cancels only its own continuation") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  auto want = nn::generate(Key(1), model, prompts, {.max_tokens = 8});
  want[1].tokens.resize(3);
  want[1].ending = nn::Ending::cancelled;
  std::vector<Tokens> seen(prompts.size());
  const auto on_token = [&](Dim prompt, Dim token) {
    seen[prompt].push_back(token);
    return prompt != 1 || seen[1].size() < 3;
  };
  CHECK(nn::generate(Key(1), model, prompts, {.max_tokens = 8, .on_token = on_token}) == want);
  for (std::size_t i = 0; i < prompts.size(); ++i) CHECK(seen[i] == want[i].tokens);
}

TEST_CASE("the cancel flag ends every continuation after the step, and keeps what they have") {
  const nn::LanguageModel model = lively_model(nn::Positions::rotary, 0);
  auto want = nn::generate(Key(1), model, prompts, {.max_tokens = 2});
  for (nn::Continuation& continuation : want) continuation.ending = nn::Ending::cancelled;
  std::atomic<bool> cancel = false;
  std::size_t calls = 0;
  const auto on_token = [&](Dim, Dim) {
    if (++calls > prompts.size()) std::jthread([&] { cancel = true; }).join();
    return true;
  };
  CHECK(nn::generate(Key(1), model, prompts, {.on_token = on_token, .cancel = &cancel}) == want);
  CHECK(nn::generate(Key(1), model, {{1}}, {.cancel = &cancel})[0] ==
        nn::Continuation{.ending = nn::Ending::cancelled});
}

TEST_CASE("threads that share a model get what each would get alone") {
  const nn::LanguageModel model(nn::Scope::root({.dtype = GENERATE(DType::f32, DType::bf16)}),
                                {.vocab = 600, .decoder = {.dim = 64, .depth = 2, .heads = 2}});
  const auto run = [&](std::size_t seed) {
    return nn::generate(Key(seed), model, prompts, {.max_tokens = 25});
  };
  std::vector<std::vector<nn::Continuation>> got(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(got.size());
    for (std::size_t i = 0; i < got.size(); ++i) threads.emplace_back([&, i] { got[i] = run(i); });
  }
  for (std::size_t i = 0; i < got.size(); ++i) CHECK(got[i] == run(i));
}

TEST_CASE("generate refuses what it cannot continue") {
  const nn::LanguageModel model = lively_model(nn::Positions::none, 8);
  CHECK(nn::generate(Key(1), model, {}).empty());
  CHECK_REFUSED(nn::generate(Key(1), model, {{1}, {}}), "prompt 1 is empty");
  CHECK_REFUSED(nn::generate(Key(1), model, {{13}}), "token 13");
  CHECK_REFUSED(nn::generate(Key(1), model, prompts, {.end_tokens = {-1}}), "end_tokens");
  CHECK_REFUSED(nn::generate(Key(1), model, prompts, {.context_length = 9}), "max_length 8");
  CHECK_REFUSED(nn::generate(Key(1), model, prompts, {.max_tokens = -1}), "max_tokens");
  CHECK_REFUSED(nn::generate(Key(1), model, prompts, {.repetition_penalty = 0}), "repetition");
}

}  // namespace
}  // namespace reel::test
