#pragma once

#include <string>
#include <vector>

#include "reel/error.hpp"

// Scores of predictions against the truth. Each throws if its lists are empty or differ in length.
namespace reel {

/// Each is from 0 to 1, and is 0 where it would divide by 0.
struct F1 {
  double f1 = 0;
  double precision = 0;
  double recall = 0;
};

/// The share of the labels that are right.
double accuracy(const std::vector<std::string>& predicted, const std::vector<std::string>& truth,
                Where where = {});

/// The mean of each class's scores, over the classes in either list: scikit-learn's "macro".
F1 macro_f1(const std::vector<std::string>& predicted, const std::vector<std::string>& truth,
            Where where = {});

/// Of whole entities, from a list of tags for each sentence, as CoNLL's script and seqeval count
/// them. A tag is "O", or a type behind "B-", "I-", "E-" or "S-"; "L-" and "U-" are read as the
/// last two. An "I-" that continues nothing starts an entity. Any other tag is an entity of one
/// word.
F1 entity_f1(const std::vector<std::vector<std::string>>& predicted,
             const std::vector<std::vector<std::string>>& truth, Where where = {});

/// The correlation of the ranks, where ties share their mean rank. It is NaN if either list is
/// constant. Throws on a NaN.
double spearman(const std::vector<double>& a, const std::vector<double>& b, Where where = {});

struct AnswerScores {
  /// Of the words that an answer shares with a true one.
  double f1 = 0;
  double exact_match = 0;
};

/// SQuAD's two scores, from 0 to 1. Case, ASCII punctuation and English articles do not count.
/// Each answer is scored by the best of its true ones, and with none it should be empty.
AnswerScores answer_scores(const std::vector<std::string>& predicted,
                           const std::vector<std::vector<std::string>>& truth, Where where = {});

/// The fewest words to change, add or drop, over the true words. Case and punctuation do not count,
/// and a hyphen or a dash parts words. Throws if the truth has no word.
double word_error_rate(const std::vector<std::string>& predicted,
                       const std::vector<std::string>& truth, Where where = {});

}  // namespace reel
