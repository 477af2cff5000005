#include <algorithm>
#include <cmath>

#include "generate/models.hpp"

namespace reel::test {
namespace {

/// The next token's log-probabilities [vocab] after some tokens.
using Next = std::function<Tensor(const Tokens&)>;

nn::BeamStep step_of(const Next& next) {
  return [next](const std::vector<nn::BeamRow>& rows) {
    std::vector<Tensor> logits;
    logits.reserve(rows.size());
    for (const nn::BeamRow& row : rows) logits.push_back(next(row.tokens));
    return stack(logits, 0);
  };
}

nn::Hypotheses search(const Next& next, const nn::BeamOptions& options) {
  return nn::beam_search(step_of(next), 1, options)[0];
}

std::vector<Tokens> tokens_of(const nn::Hypotheses& hypotheses) {
  std::vector<Tokens> tokens;
  for (const nn::Hypothesis& hypothesis : hypotheses) tokens.push_back(hypothesis.tokens);
  return tokens;
}

void check_same(const nn::Hypotheses& got, const nn::Hypotheses& want) {
  REQUIRE(tokens_of(got) == tokens_of(want));
  for (std::size_t i = 0; i < got.size(); ++i) {
    CHECK(std::abs(got[i].log_probability - want[i].log_probability) < 1e-10);
    CHECK(std::abs(got[i].score - want[i].score) < 1e-10);
    CHECK(got[i].ended == want[i].ended);
  }
}

/// Scores every sequence that the options allow.
nn::Hypotheses exhaustive(const Next& next, const nn::BeamOptions& o) {
  nn::Hypotheses all;
  for (nn::Hypotheses open(1); !open.empty();) {
    const nn::Hypothesis start = open.back();
    open.pop_back();
    const auto choices = next(start.tokens).to_vector<double>();
    const Dim t = std::ssize(start.tokens) + 1;
    const double base = o.length_penalty == nn::LengthPenalty::gnmt ? (5.0 + t) / 6 : t;
    for (Dim token = 0; token < std::ssize(choices); ++token) {
      nn::Hypothesis longer = start;
      longer.ended = std::ranges::count(o.end_tokens, token) > 0;
      if (std::ranges::count(o.banned_tokens, token) > 0) continue;
      if (longer.ended && t <= o.min_tokens) continue;
      if (!longer.ended) longer.tokens.push_back(token);
      longer.log_probability += choices[token];
      longer.score = longer.log_probability / std::pow(base, o.alpha);
      (longer.ended || t == o.max_tokens[0] ? all : open).push_back(longer);
    }
  }
  std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
  all.resize(std::min(std::ssize(all), o.results));
  return all;
}

constexpr Dim end = 0;
constexpr Dim a = 1;
constexpr Dim b = 2;

Tensor likes_short(const Tokens& seen) {
  if (seen.empty()) return log(f64({0.30, 0.42, 0.28}));
  return log(seen.back() == a ? f64({0.10, 0.05, 0.85}) : f64({0.80, 0.15, 0.05}));
}

Tensor misleads_greed(const Tokens& seen) {
  if (seen.empty()) return log(f64({0.1, 0.5, 0.4}));
  if (seen.size() == 2) return log(f64({1, 0, 0}));
  return log(seen[0] == a ? f64({0.3, 0.36, 0.34}) : f64({0.9, 0.06, 0.04}));
}

/// Four tokens, whose probabilities depend on all that came before.
Tensor random_tree(const Tokens& seen) {
  Key key(5);
  for (const Dim token : seen) key = key.fold(token);
  return log_softmax(1.5 * normal(key, {4}, in_f64));
}

TEST_CASE("the length penalty lets a longer sentence beat the empty one") {
  nn::BeamOptions options{.beam = 2, .alpha = 0, .end_tokens = {end}, .max_tokens = {10}};
  const nn::Hypothesis plain = search(likes_short, options)[0];
  CHECK(plain.tokens.empty());
  CHECK(std::abs(plain.score + 1.203973) < 1e-6);
  options.alpha = 0.6;
  const nn::Hypothesis penalised = search(likes_short, options)[0];
  CHECK(penalised.tokens == Tokens{a, b});
  CHECK(std::abs(penalised.score + 1.054495) < 1e-6);
}

TEST_CASE("a beam wider than the vocabulary gives every possible sentence and no other") {
  const auto with = [](Dim beam, Dim results) {
    return search(misleads_greed,
                  {.beam = beam, .results = results, .alpha = 0, .end_tokens = {end}});
  };
  CHECK(with(1, 1)[0].tokens == Tokens{a, a});
  CHECK(with(2, 1)[0].tokens == Tokens{b});
  const nn::Hypotheses all = with(10, 10);
  REQUIRE(tokens_of(all) == std::vector<Tokens>{{b}, {a, a}, {a, b}, {a}, {}, {b, a}, {b, b}});
  const std::vector<double> want{0.36, 0.18, 0.17, 0.15, 0.1, 0.024, 0.016};
  for (std::size_t i = 0; i < want.size(); ++i) {
    CHECK(std::abs(std::exp(all[i].log_probability) - want[i]) < 1e-12);
  }
}

TEST_CASE("a wide beam equals exhaustive search on a toy model") {
  nn::BeamOptions options{.beam = 81, .results = GENERATE(1, 12), .end_tokens = {end}};
  options.max_tokens = {5};
  options.length_penalty = GENERATE(nn::LengthPenalty::gnmt, nn::LengthPenalty::power);
  options.alpha = GENERATE(-0.5, 0.6, 2.0);
  SECTION("as it is") {}
  SECTION("with two end tokens") { options.end_tokens = {3, end}; }
  SECTION("with a banned token") { options.banned_tokens = {2, 2}; }
  SECTION("with a least length") { options.min_tokens = 3; }
  check_same(search(random_tree, options), exhaustive(random_tree, options));
}

TEST_CASE("a wide beam equals exhaustive search on real models") {
  const Tokens input{2, 3, 1};
  nn::BeamOptions options{.beam = 27, .results = 20, .end_tokens = {end}, .max_tokens = {4}};
  const auto after = [](const Tokens& start, const auto& model) -> Next {
    return [=](const Tokens& seen) {
      Tokens ids = start;
      ids.insert(ids.end(), seen.begin(), seen.end());
      return log_softmax(select(select(model(i64(ids, {1, -1})), 0, 0), 0, -1));
    };
  };
  const nn::LanguageModel language = lively_model(nn::Positions::rotary, 0, 4);
  check_same(nn::beam_search(language, {{1}, input}, options)[1],
             exhaustive(after(input, [&](const Tensor& ids) { return language(ids, inference); }),
                        options));

  const nn::Transformer model = lively_transformer(4, GENERATE(0, 6));
  const auto translate = [&](const Tensor& ids) {
    return model(i64(input, {1, -1}), ids, inference);
  };
  options.start_token = 3;
  check_same(nn::beam_search(model, {{1, 1, 2, 2, 3}, input}, options)[1],
             exhaustive(after({3}, translate), options));
}

TEST_CASE("a narrow beam finds its tokens behind many banned ones") {
  const Next falling = [](const Tokens&) { return -cast(arange(0, 30), DType::f64); };
  const nn::Hypotheses got = search(
      falling,
      {.beam = 1, .end_tokens = {7}, .banned_tokens = {0, 1, 2, 3, 4, 5, 6}, .min_tokens = 2});
  CHECK(tokens_of(got) == std::vector<Tokens>{{8, 8}});
}

TEST_CASE("each source is translated as if alone, an empty one too, up to its own length limit") {
  const nn::Transformer model = lively_transformer(7);
  const std::vector<Tokens> sources{{1}, {}, {2, 2}, Tokens(40, 3), {4, 5, 6}};
  nn::BeamOptions options{.beam = 3, .results = 2, .start_token = 0};
  const bool ends = GENERATE(false, true);
  if (ends) options.end_tokens = {4};
  options.batch_size = GENERATE(2, 32);
  const auto together = nn::beam_search(model, sources, options);
  REQUIRE(together.size() == sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    check_same(together[i], nn::beam_search(model, {sources[i]}, options)[0]);
    if (!ends) CHECK(together[i][0].tokens.size() == sources[i].size() + 50);
  }
}

TEST_CASE("a sentence that is done leaves the batch, and each row names its parent") {
  std::vector<Dim> row_counts;
  std::vector<nn::BeamRow> before;
  const auto step = [&](const std::vector<nn::BeamRow>& rows) {
    row_counts.push_back(std::ssize(rows));
    for (const auto& [sentence, parent, tokens] : rows) {
      REQUIRE((parent < 0) == tokens.empty());
      if (parent < 0) continue;
      CHECK(before.at(parent).sentence == sentence);
      CHECK(before.at(parent).tokens == Tokens(tokens.begin(), tokens.end() - 1));
    }
    before = rows;
    return step_of(random_tree)(rows);
  };
  const auto got = nn::beam_search(step, 4, {.beam = 2, .max_tokens = {2, 4, 0, 1}});
  CHECK(row_counts == std::vector<Dim>{3, 4, 2, 2});
  CHECK(got[1][0].tokens.size() == 4);
  CHECK(tokens_of(got[2]) == std::vector<Tokens>{{}});
}

TEST_CASE("a search stops once no live hypothesis can win, or sooner with early_stopping") {
  const auto steps = [](double alpha, bool early_stopping) {
    std::size_t count = 0;
    const Next counted = [&](const Tokens& seen) {
      count = seen.size() + 1;
      return likes_short(seen);
    };
    search(counted, {.beam = 2,
                     .length_penalty = nn::LengthPenalty::power,
                     .alpha = alpha,
                     .end_tokens = {end},
                     .early_stopping = early_stopping});
    return count;
  };
  // After "a b" ends at 0.2856, the best live one has 0.05355, against the empty sentence's 0.3.
  CHECK(steps(0, false) == 3);
  CHECK(steps(1, false) > 10);
  // The empty sentence and "b" end among the best two of their steps.
  CHECK(steps(1, true) == 2);
}

TEST_CASE("a model's max_length lowers the length limit") {
  const nn::LanguageModel language = lively_model(nn::Positions::none, 6);
  const auto got = nn::beam_search(language, {{1, 2}, Tokens(6, 1)});
  CHECK(got[0][0].tokens.size() == 5);
  CHECK(got[1][0].tokens.size() == 1);
  CHECK_FALSE(got[1][0].ended);
  const nn::Transformer model = lively_transformer(4, 6);
  CHECK(nn::beam_search(model, {{1}}, {.start_token = 0})[0][0].tokens.size() == 6);
  CHECK_REFUSED(nn::beam_search(language, {{1}, Tokens(7, 1)}), "prompt 1 has 7 tokens");
  CHECK_REFUSED(nn::beam_search(model, {Tokens(7, 1)}, {.start_token = 0}), "source 0 has 7");
}

TEST_CASE("beam search refuses bad options, tokens and logits") {
  const nn::Transformer model = lively_transformer(4);
  CHECK(nn::beam_search(model, {}, {.start_token = 0}).empty());
  CHECK_REFUSED(nn::beam_search(model, {{1}}, {}), "needs a start_token");
  CHECK_REFUSED(nn::beam_search(model, {{1}, {4}}, {.start_token = 0}), "source 1 holds");
  CHECK_REFUSED(nn::beam_search(lively_model(nn::Positions::none, 0), {{}}), "prompt 0 is empty");
  CHECK_REFUSED(search(random_tree, {.beam = 0}), "beam must be positive");
  CHECK_REFUSED(search(random_tree, {.alpha = infinity}), "alpha");
  CHECK_REFUSED(search(random_tree, {.start_token = 0}), "would be ignored");
  CHECK_REFUSED(search(random_tree, {.end_tokens = {4}}), "end_tokens holds the token 4");
  CHECK_REFUSED(search(random_tree, {.banned_tokens = {-1}}), "banned_tokens");
  CHECK_REFUSED(search(random_tree, {.max_tokens = {3, 3}}), "one for each of the 1 sentences");
  const auto always = [](const Tensor& logits) -> Next {
    return [=](const auto&) { return logits; };
  };
  CHECK_REFUSED(search(always(f64({0, infinity - infinity})), {}), "NaN");
  CHECK_REFUSED(search(always(i64({0, 1})), {}), "floating logits [1, vocab]");
  CHECK(search(always(f64({-infinity, -infinity})), {}).empty());
}

}  // namespace
}  // namespace reel::test
