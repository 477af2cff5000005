#include "generate/engines.hpp"

namespace reel::test {
namespace {

namespace with = nn::processors;

constexpr double no = -infinity;

/// The prompt is the first token. At most 4 follow it, and 0 ends them.
void check_processed(const nn::LogitsProcessor& process, const Tokens& text,
                     const std::vector<double>& want) {
  const Tokens ends{0};
  const Tensor logits = f64({1, -2, 3, 2});
  CHECK(process(logits, {text, 1, 4, ends}).to_vector<double>() == want);
  CHECK(same_bits(logits, f64({1, -2, 3, 2})));
}

TEST_CASE("the processors that shape the distribution") {
  check_processed(with::temperature(0.5), {1}, {-4, -10, 0, -2});
  check_processed(with::top_k(2), {1}, {no, no, 3, 2});
  check_processed(with::top_p(0.6), {1}, {no, no, 3, no});
  check_processed(with::top_p(0.7), {1}, {no, no, 3, 2});
  check_processed(with::min_p(0.1), {1}, {1, no, 3, 2});
  check_processed(with::bias({{1, 5}, {3, -1}}), {1}, {1, 3, 3, 1});
  CHECK_REFUSED(with::top_p(0), "top_p");
  CHECK_REFUSED(with::temperature(-1), "temperature");
}

TEST_CASE("the penalties, and the bans of n-grams and phrases") {
  check_processed(with::repetition_penalty(2), {1, 2, 2}, {1, -4, 1.5, 2});
  check_processed(with::occurrence_penalty(1, 0.25), {1, 2, 2, 3}, {1, -2, 1.5, 0.75});
  check_processed(with::no_repeated_ngrams(2), {1, 2, 1, 3, 1}, {1, -2, no, no});
  check_processed(with::no_repeated_ngrams(3), {1, 2, 1, 3, 1}, {1, -2, 3, 2});
  check_processed(with::no_repeated_ngrams(1), {1}, {1, no, 3, 2});
  check_processed(with::banned({{0}, {1, 2, 3}, {3, 1}}), {1, 2}, {no, -2, 3, no});
  check_processed(with::banned_first({2}), {1}, {1, -2, no, 2});
  check_processed(with::banned_first({2}), {1, 1}, {1, -2, 3, 2});
}

TEST_CASE("forced tokens, and a least length") {
  check_processed(with::forced_start({3, 1}), {1, 3}, {no, 0, no, no});
  check_processed(with::forced_start({3, 1}), {1, 3, 1}, {1, -2, 3, 2});
  check_processed(with::forced_end({0}), {1, 1, 1}, {1, -2, 3, 2});
  check_processed(with::forced_end({0}), {1, 1, 1, 1}, {0, no, no, no});
  check_processed(with::min_tokens(2), {1, 1}, {no, -2, 3, 2});
  check_processed(with::min_tokens(2), {1, 1, 1}, {1, -2, 3, 2});
  check_processed(with::min_tokens(0, 4), {1, 1, 1}, {no, -2, 3, 2});
}

TEST_CASE("a chain runs in order, with a processor of one's own, also in a beam search") {
  const auto model = small_llama();
  const auto count_up = [](const Tensor& logits, const nn::TextSoFar& text) {
    return logits + 100 * one_hot(i64({text.tokens.back() + 1}, {}), 50, logits.dtype());
  };
  nn::GenerateOptions options{.max_tokens = 3, .processors = {count_up, with::top_k(1)}};
  CHECK(generate(Key(1), model, {{4}}, options)[0].tokens == Tokens{5, 6, 7});
  options.beams.emplace();
  CHECK(generate(Key(1), model, {{4}}, options)[0].tokens == Tokens{5, 6, 7});
  options.processors = {[](const Tensor& logits, const nn::TextSoFar&) { return sum(logits); }};
  CHECK_REFUSED(generate(Key(1), model, {{4}}, options), "a logits processor must return");
  options.processors = {with::banned({{50}})};
  CHECK_REFUSED(generate(Key(1), model, {{4}}, options), "50");
}

}  // namespace
}  // namespace reel::test
