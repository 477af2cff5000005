// The expected values are those of scikit-learn, seqeval and SciPy.
#include <cmath>

#include "support/checks.hpp"

namespace reel::test {
namespace {

bool is_near(double got, double want) { return std::abs(got - want) < 1e-12; }

TEST_CASE("accuracy and macro F1 count the classes of both lists") {
  const std::vector<std::string> predicted{"a", "b", "b", "c", "a", "d", "b"};
  const std::vector<std::string> truth{"a", "b", "c", "c", "b", "a", "e"};
  CHECK(is_near(accuracy(predicted, truth), 3.0 / 7));
  const F1 scores = macro_f1(predicted, truth);
  CHECK(is_near(scores.f1, 0.31333333333333335));
  CHECK(is_near(scores.precision, 0.36666666666666664));
  CHECK(is_near(scores.recall, 0.3));
  CHECK_REFUSED(accuracy({"a"}, truth), "have 1 and 7 items");
  CHECK_REFUSED(macro_f1({}, {}), "nothing to score");
}

TEST_CASE("entity F1 counts whole entities, and lets I- start one") {
  const F1 scores = entity_f1({{"B-PER", "I-PER", "O", "I-LOC", "I-LOC", "B-LOC"},
                               {"I-ORG", "I-PER", "O", "B-x-y", "I-x-y"},
                               {"S-PER", "B-LOC", "E-LOC", "E-LOC", "O"}},
                              {{"B-PER", "I-PER", "O", "B-LOC", "I-LOC", "I-LOC"},
                               {"B-ORG", "B-PER", "I-PER", "B-x-y", "I-x-y"},
                               {"B-PER", "B-LOC", "I-LOC", "O", "O"}});
  CHECK(is_near(scores.f1, 0.625));
  CHECK(is_near(scores.precision, 5.0 / 9));
  CHECK(is_near(scores.recall, 5.0 / 7));
  CHECK(entity_f1({{"O"}}, {{"O"}}).f1 == 0);
  CHECK(entity_f1({{"NOUN", "NOUN"}}, {{"NOUN", "VERB"}}).f1 == 0.5);
  CHECK_REFUSED(entity_f1({{"O"}}, {std::vector<std::string>(2, "O")}), "has 1 tags for 2");
}

TEST_CASE("Spearman's correlation gives ties their mean rank") {
  CHECK(
      is_near(spearman({1, 2, 2, 3, 5, 5, 5, 0.5}, {2, 1, 4, 4, 9, 3, 7, 0}), 0.7841896995149691));
  CHECK(std::isnan(spearman({1, 1}, {1, 2})));
  CHECK_REFUSED(spearman({1, std::nan("")}, {1, 2}), "NaN has no rank");
}

TEST_CASE("an answer is scored by the best true one, without case, punctuation and articles") {
  CHECK(answer_scores({"The  CAFÉ."}, {{"bar", "a café"}}).exact_match == 1);
  CHECK(answer_scores({"theatre"}, {{"atre"}}).f1 == 0);
  const AnswerScores scores = answer_scores({"red red car", "", "x"}, {{"red bus"}, {}, {}});
  CHECK(is_near(scores.f1, (0.4 + 1 + 0) / 3));
  CHECK(is_near(scores.exact_match, 1.0 / 3));
}

TEST_CASE("the losses for embeddings go by cosines") {
  const Tensor anchors = f64({1, 2, 2, 0, -3, 4}, {2, 3});
  const Tensor candidates = f64({2, 1, 2, 1, 0, 0, 0, 3, 4}, {3, 3});
  const Tensor pairs = slice(candidates, 0, 0, 2);
  CHECK_CLOSE(cosine_similarity(anchors, pairs), f64({8.0 / 9, 0}), 1e-12);
  CHECK(is_near(cosine_loss(anchors, pairs, f64({1, 0.5})).item<double>(), (1.0 / 81 + 0.25) / 2));
  CHECK(is_near(contrastive_loss(anchors, candidates).item<double>(), 4.098324582911933));
  const Tensor mask = from_values<bool>({false, true, false, true, false, false}, {2, 3});
  CHECK(is_near(contrastive_loss(anchors, candidates, {.mask = mask}).item<double>(),
                3.3339767182914253));
  CHECK_REFUSED(contrastive_loss(candidates, anchors), "with m at least n");
  CHECK_REFUSED(cosine_loss(anchors, pairs, f64({1})), "must have the input's shape");
  CHECK_REFUSED(cosine_similarity(anchors, f64({1})), "must agree in axis -1");
}

TEST_CASE("a vector of zeros has a cosine of 0 and a finite gradient") {
  const Tensor x = variable(zeros({3}));
  const Tensor cosine = cosine_similarity(x, ones({3}));
  CHECK(cosine.item<double>() == 0);
  CHECK(all(is_finite(backward(cosine, {x})[x])).item<bool>());
}

}  // namespace
}  // namespace reel::test
