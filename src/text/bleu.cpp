#include "reel/text/bleu.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/require.hpp"
#include "text/unicode.hpp"

namespace reel {

using namespace detail;

namespace {

constexpr int orders = 4;

/// A sentence with one space after each word, so that an n-gram is a stretch of it.
class Words {
 public:
  Words(const std::vector<std::string>& sentences, std::size_t index, const char* name) {
    std::string_view rest = sentences[index];
    if (const auto fault = find_invalid_utf8(rest)) {
      refuse("{}[{}] is not UTF-8 at offset {}", name, index, *fault);
    }
    while (!rest.empty()) {
      const Character next = first_character(rest);
      // Python's str.split also splits at ASCII's four separators.
      if (is_white_space(next.code) || (next.code >= 0x1C && next.code <= 0x1F)) {
        end_word();
      } else {
        text_ += rest.substr(0, next.size);
      }
      rest.remove_prefix(next.size);
    }
    end_word();
  }

  Dim count(int order) const { return std::max<Dim>(std::ssize(starts_) - order, 0); }

  std::string_view ngram(Dim first, int order) const {
    return std::string_view(text_).substr(starts_[first], starts_[first + order] - starts_[first]);
  }

 private:
  void end_word() {
    if (text_.size() == starts_.back()) return;
    text_ += ' ';
    starts_.push_back(text_.size());
  }

  std::string text_;
  std::vector<std::size_t> starts_{0};
};

/// Each of the reference's n-grams matches once at most.
Dim count_matches(const Words& hypothesis, const Words& reference, int order) {
  std::unordered_map<std::string_view, Dim> unused;
  for (Dim i = 0; i < reference.count(order); ++i) unused[reference.ngram(i, order)] += 1;
  Dim matches = 0;
  for (Dim i = 0; i < hypothesis.count(order); ++i) {
    if (unused[hypothesis.ngram(i, order)]-- > 0) matches += 1;
  }
  return matches;
}

double brevity_penalty(double length, double reference_length) {
  if (length >= reference_length) return 1;
  return length == 0 ? 0 : std::exp(1 - reference_length / length);
}

}  // namespace

Bleu corpus_bleu(const std::vector<std::string>& hypotheses,
                 const std::vector<std::string>& references, Where where) {
  const Frame frame("corpus_bleu", where);
  require(hypotheses.size() == references.size(), "there are {} hypotheses but {} references",
          hypotheses.size(), references.size());
  require(!hypotheses.empty(), "there are no sentences to score");

  Bleu bleu;
  std::array<Dim, orders> matches{};
  std::array<Dim, orders> totals{};
  for (std::size_t i = 0; i < hypotheses.size(); ++i) {
    const Words hypothesis(hypotheses, i, "hypotheses");
    const Words reference(references, i, "references");
    bleu.hypothesis_length += hypothesis.count(1);
    bleu.reference_length += reference.count(1);
    for (int n = 0; n < orders; ++n) {
      matches[n] += count_matches(hypothesis, reference, n + 1);
      totals[n] += hypothesis.count(n + 1);
    }
  }
  bleu.brevity_penalty = brevity_penalty(bleu.hypothesis_length, bleu.reference_length);
  if (matches[0] == 0) return bleu;

  // The k-th order without a match counts as if it had 1 / 2^k of one.
  double smoothed = 1;
  double product = 1;
  for (int n = 0; n < orders; ++n) {
    if (matches[n] == 0) smoothed /= 2;
    if (totals[n] > 0) {
      bleu.precisions[n] = 100 * (matches[n] > 0 ? matches[n] : smoothed) / totals[n];
    }
    product *= bleu.precisions[n];
  }
  bleu.score = bleu.brevity_penalty * std::sqrt(std::sqrt(product));
  return bleu;
}

}  // namespace reel
