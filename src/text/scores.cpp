#include "reel/text/scores.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/require.hpp"
#include "text/tag_spans.hpp"
#include "text/unicode.hpp"

namespace reel {

using namespace detail;

namespace {

void require_paired(std::size_t predicted, std::size_t truth) {
  require(predicted == truth, "the lists must be equally long, but have {} and {} items", predicted,
          truth);
  require(truth > 0, "there is nothing to score");
}

double share_of(double part, double whole) { return whole == 0 ? 0 : part / whole; }

struct HitCounts {
  double hits = 0;
  double predicted = 0;
  double truth = 0;

  F1 scores() const {
    return {share_of(2 * hits, predicted + truth), share_of(hits, predicted),
            share_of(hits, truth)};
  }
};

/// The ranks, less their mean.
std::vector<double> centred_ranks(const std::vector<double>& values) {
  require(std::none_of(values.begin(), values.end(), [](double x) { return std::isnan(x); }),
          "NaN has no rank");
  std::vector<Dim> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](Dim a, Dim b) { return values[a] < values[b]; });
  std::vector<double> ranks(values.size());
  const Dim count = std::ssize(order);
  for (Dim first = 0, end = 0; first < count; first = end) {
    while (end < count && values[order[end]] == values[order[first]]) ++end;
    for (Dim i = first; i < end; ++i) {
      ranks[order[i]] = static_cast<double>(first + end - count) / 2;
    }
  }
  return ranks;
}

/// The words that SQuAD compares.
std::vector<std::string> answer_words(const std::string& answer) {
  require(!find_invalid_utf8(answer), "an answer is not UTF-8");
  std::string text = to_lower_case(answer) + ' ';
  std::erase_if(text, [](char c) {
    return std::string_view(R"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)").find(c) != std::string::npos;
  });
  std::vector<std::string> words(1);
  // The letters and digits since the last other character, which may be an article.
  std::string run;
  for (std::string_view rest = text; !rest.empty();) {
    const Character next = first_character(rest);
    const std::string_view character = rest.substr(0, next.size);
    rest.remove_prefix(next.size);
    if (const char category = category_of(next.code)[0]; category == 'L' || category == 'N') {
      run += character;
      continue;
    }
    run == "a" || run == "an" || run == "the" ? words.emplace_back() : words.back() += run;
    is_white_space(next.code) ? words.emplace_back() : words.back() += character;
    run.clear();
  }
  std::erase(words, "");
  return words;
}

std::vector<std::string> spoken_words(const std::string& transcript) {
  require(!find_invalid_utf8(transcript), "a transcript is not UTF-8");
  const std::string text = to_lower_case(transcript);
  std::vector<std::string> words(1);
  for (std::string_view rest = text; !rest.empty();) {
    const Character next = first_character(rest);
    const std::string_view category = category_of(next.code);
    if (is_white_space(next.code) || category == "Pd") {
      words.emplace_back();
    } else if (category[0] != 'P') {
      words.back() += rest.substr(0, next.size);
    }
    rest.remove_prefix(next.size);
  }
  std::erase(words, "");
  return words;
}

/// Levenshtein's, a row at a time.
std::size_t edit_distance(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::string& word : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t changed = diagonal + (word == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({changed, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

double shared_words_f1(std::vector<std::string> predicted, std::vector<std::string> truth) {
  if (predicted == truth) return 1;
  std::sort(predicted.begin(), predicted.end());
  std::sort(truth.begin(), truth.end());
  std::vector<std::string> shared;
  std::set_intersection(predicted.begin(), predicted.end(), truth.begin(), truth.end(),
                        std::back_inserter(shared));
  return 2.0 * static_cast<double>(shared.size()) /
         static_cast<double>(predicted.size() + truth.size());
}

}  // namespace

std::vector<TagSpan> detail::spans_of_tags(const std::vector<std::string>& tags) {
  std::vector<TagSpan> spans;
  bool is_open = false;
  for (Dim i = 0; i < std::ssize(tags); ++i) {
    const std::string& tag = tags[i];
    const bool has_prefix = tag.size() > 2 && tag[1] == '-' && tag.find_first_of("BIESLU") == 0;
    const bool is_prefix = tag == "B" || tag == "I";
    const char place = has_prefix || is_prefix ? tag[0] : 'S';
    const std::string type = has_prefix ? tag.substr(2) : is_prefix ? "" : tag;
    if (is_open && (place == 'I' || place == 'E' || place == 'L') && spans.back().type == type) {
      spans.back().last = i;
    } else if (tag != "O") {
      spans.push_back({type, i, i});
    }
    is_open = place == 'B' || place == 'I';
  }
  return spans;
}

double accuracy(const std::vector<std::string>& predicted, const std::vector<std::string>& truth,
                Where where) {
  const Frame frame("accuracy", where);
  require_paired(predicted.size(), truth.size());
  double right = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) right += predicted[i] == truth[i] ? 1 : 0;
  return right / static_cast<double>(truth.size());
}

F1 macro_f1(const std::vector<std::string>& predicted, const std::vector<std::string>& truth,
            Where where) {
  const Frame frame("macro_f1", where);
  require_paired(predicted.size(), truth.size());
  std::map<std::string_view, HitCounts> classes;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    classes[predicted[i]].predicted += 1;
    classes[truth[i]].truth += 1;
    if (predicted[i] == truth[i]) classes[truth[i]].hits += 1;
  }
  F1 total;
  for (const auto& entry : classes) {
    const F1 scores = entry.second.scores();
    total = {total.f1 + scores.f1, total.precision + scores.precision,
             total.recall + scores.recall};
  }
  const auto count = static_cast<double>(classes.size());
  return {total.f1 / count, total.precision / count, total.recall / count};
}

F1 entity_f1(const std::vector<std::vector<std::string>>& predicted,
             const std::vector<std::vector<std::string>>& truth, Where where) {
  const Frame frame("entity_f1", where);
  require_paired(predicted.size(), truth.size());
  HitCounts counts;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    require(predicted[i].size() == truth[i].size(), "sentence {} has {} tags for {} true ones", i,
            predicted[i].size(), truth[i].size());
    const std::vector<TagSpan> wanted = spans_of_tags(truth[i]);
    auto candidate = wanted.begin();
    for (const TagSpan& span : spans_of_tags(predicted[i])) {
      while (candidate != wanted.end() && candidate->first < span.first) ++candidate;
      if (candidate != wanted.end() && *candidate == span) counts.hits += 1;
      counts.predicted += 1;
    }
    counts.truth += static_cast<double>(wanted.size());
  }
  return counts.scores();
}

double spearman(const std::vector<double>& a, const std::vector<double>& b, Where where) {
  const Frame frame("spearman", where);
  require_paired(a.size(), b.size());
  const std::vector<double> x = centred_ranks(a);
  const std::vector<double> y = centred_ranks(b);
  const auto dot = [](const auto& u, const auto& v) {
    return std::inner_product(u.begin(), u.end(), v.begin(), 0.0);
  };
  const double spread = std::sqrt(dot(x, x) * dot(y, y));
  return spread == 0 ? std::nan("") : dot(x, y) / spread;
}

AnswerScores answer_scores(const std::vector<std::string>& predicted,
                           const std::vector<std::vector<std::string>>& truth, Where where) {
  const Frame frame("answer_scores", where);
  require_paired(predicted.size(), truth.size());
  AnswerScores total;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const std::vector<std::string> words = answer_words(predicted[i]);
    AnswerScores best;
    for (const std::string& answer : truth[i].empty() ? std::vector<std::string>(1) : truth[i]) {
      const std::vector<std::string> wanted = answer_words(answer);
      best.f1 = std::max(best.f1, shared_words_f1(words, wanted));
      if (words == wanted) best.exact_match = 1;
    }
    total = {total.f1 + best.f1, total.exact_match + best.exact_match};
  }
  const auto count = static_cast<double>(truth.size());
  return {total.f1 / count, total.exact_match / count};
}

double word_error_rate(const std::vector<std::string>& predicted,
                       const std::vector<std::string>& truth, Where where) {
  const Frame frame("word_error_rate", where);
  require_paired(predicted.size(), truth.size());
  std::size_t errors = 0;
  std::size_t words = 0;
  for (std::size_t i = 0; i < truth.size(); ++i) {
    const std::vector<std::string> wanted = spoken_words(truth[i]);
    errors += edit_distance(spoken_words(predicted[i]), wanted);
    words += wanted.size();
  }
  require(words > 0, "the truth has no word");
  return static_cast<double>(errors) / static_cast<double>(words);
}

}  // namespace reel
