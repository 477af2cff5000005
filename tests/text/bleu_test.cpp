#include <cmath>

#include "support/checks.hpp"

namespace reel::test {
namespace {

using Precisions = std::array<double, 4>;

TEST_CASE("BLEU pools the n-grams of all sentences, and penalises a short corpus") {
  const Bleu bleu = corpus_bleu({"a b c d x", "p q r s t"}, {"a b c d e", "p q r s t u v"});
  CHECK(bleu.precisions == Precisions{90, 87.5, 500.0 / 6, 75});
  CHECK(bleu.hypothesis_length == 10);
  CHECK(bleu.reference_length == 12);
  CHECK(std::abs(bleu.brevity_penalty - std::exp(-0.2)) < 1e-12);
  CHECK(std::abs(bleu.score - 68.5763) < 1e-4);
}

TEST_CASE("BLEU clips a repeated word, and smooths each order without a match") {
  const Bleu bleu = corpus_bleu({"a a a a a"}, {"a b a"});
  CHECK(bleu.precisions == Precisions{40, 50.0 / 4, 25.0 / 3, 12.5 / 2});
  CHECK(bleu.brevity_penalty == 1);
  CHECK(std::abs(bleu.score - 12.7033) < 1e-4);
}

TEST_CASE("BLEU is 0 without a matching word, or without any 4-gram") {
  CHECK(corpus_bleu({"a b c d"}, {"A B C D"}).score == 0);
  CHECK(corpus_bleu({"a b c"}, {"a b c"}).score == 0);
  CHECK(corpus_bleu({""}, {"a"}).score == 0);
  CHECK(corpus_bleu({""}, {""}).score == 0);
}

TEST_CASE("BLEU splits words where Python does") {
  CHECK(corpus_bleu({" a\u00A0b\x1F\tc\u3000 d\r"}, {"a b c d"}).score == 100);
  CHECK(corpus_bleu({"a\u200Bb\u180Ec"}, {"a"}).hypothesis_length == 1);
}

TEST_CASE("BLEU refuses lists that are empty, unequal or not text") {
  CHECK_REFUSED(corpus_bleu({"a"}, {"a", "b"}), "1 hypotheses but 2 references");
  CHECK_REFUSED(corpus_bleu({}, {}), "no sentences");
  CHECK_REFUSED(corpus_bleu({"a"}, {"caf\xE9"}), "references[0] is not UTF-8 at offset 3");
}

}  // namespace
}  // namespace reel::test
