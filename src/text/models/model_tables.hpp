#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/json.hpp"
#include "text/models/vocabulary.hpp"

namespace reel::detail {

/// Pairs of tokens, end to end in one string.
class MergeList {
 public:
  std::size_t size() const { return (cuts_.size() - 1) / 2; }
  std::string_view left(std::size_t i) const { return token(2 * i); }
  std::string_view right(std::size_t i) const { return token(2 * i + 1); }

  /// A pair is added by two calls.
  void add_token(std::string_view text) { cuts_.push_back(text_.append(text).size()); }
  /// Returns false unless `line` is two tokens with a space between, or a "#version" line.
  bool add_line(std::string_view line);

 private:
  std::string_view token(std::size_t i) const {
    return std::string_view(text_).substr(cuts_[i], cuts_[i + 1] - cuts_[i]);
  }

  std::string text_;
  std::vector<std::size_t> cuts_{0};
};

/// The bulk of a tokenizer.json: the model's "vocab" and its "merges".
struct ModelTables {
  Vocabulary vocabulary;
  /// By id, if "vocab" is a list of tokens with their scores.
  std::vector<double> scores;
  MergeList merges;
};

/// A tokenizer.json whose two tables have been taken out, and left empty.
struct TokenizerDocument {
  Json settings;
  ModelTables tables;
};

/// `path` names the document in errors.
TokenizerDocument take_tables(Json document, const std::string& path);

/// The same from JSON text. It builds no JSON values for the tables, unless they have a fault.
TokenizerDocument parse_tokenizer(std::string_view text, const std::string& path);

}  // namespace reel::detail
