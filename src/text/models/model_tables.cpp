#include "text/models/model_tables.hpp"

#include <charconv>
#include <cmath>
#include <utility>

#include "core/require.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

/// In `tokenizers`, a score has the value of its digits over a power of ten, which may be one bit
/// from the nearest double. That bit decides between spellings such as "a aa" and "aa a".
double score_as_parsed(double score) {
  std::string digits = fmt::format("{}", std::abs(score));
  const std::size_t point = digits.find('.');
  if (point == std::string::npos || digits.find('e') != std::string::npos) return score;
  digits.erase(point, 1);
  std::uint64_t whole = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), whole);
  double power = 1;
  for (std::size_t i = point; i < digits.size(); ++i) power *= 10;
  return std::copysign(static_cast<double>(whole) / power, score);
}

/// A handler of nlohmann's SAX events, which builds the document but sends the entries of its
/// tables straight to ModelTables. It gives up on anything unusual, by returning false.
class TableReader {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Json::number_integer_t value) { return add_number(value); }
  bool number_float(double value, const std::string& /*text*/) { return add_number(value); }
  static bool binary(Json::binary_t& /*value*/) { return false; }

  bool number_unsigned(Json::number_unsigned_t value) {
    if (place_ != Place::vocab) return add_number(value);
    return value <= largest_id && result.tables.vocabulary.add(key_, static_cast<TokenId>(value));
  }

  bool string(std::string& value) {
    if (place_ == Place::merges) return result.tables.merges.add_line(value);
    if (place_ == Place::scored_token) {
      result.tables.vocabulary.push_back(value);
      return ++pair_size_ == 1;
    }
    if (place_ != Place::pair) return add(value);
    result.tables.merges.add_token(value);
    return ++pair_size_ <= 2;
  }

  bool key(std::string& name) {
    key_ = name;
    return place_ == Place::vocab || !open_.back()->contains(name);
  }

  bool start_object(std::size_t /*size*/) { return open(Json::object(), "vocab", Place::vocab); }

  bool start_array(std::size_t /*size*/) {
    if (place_ != Place::merges && place_ != Place::scored_vocab) {
      return key_ == "vocab" ? open(Json::array(), "vocab", Place::scored_vocab)
                             : open(Json::array(), "merges", Place::merges);
    }
    place_ = place_ == Place::merges ? Place::pair : Place::scored_token;
    return true;
  }

  bool end_object() {
    place_ = Place::elsewhere;
    open_.pop_back();
    return true;
  }

  bool end_array() {
    if (place_ != Place::pair && place_ != Place::scored_token) return end_object();
    place_ = place_ == Place::pair ? Place::merges : Place::scored_vocab;
    return std::exchange(pair_size_, 0) == 2;
  }

  static bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    return false;
  }

  TokenizerDocument result;

 private:
  enum class Place { elsewhere, vocab, merges, pair, scored_vocab, scored_token };

  template <class Number>
  bool add_number(Number value) {
    if (place_ != Place::scored_token) return add(value);
    result.tables.scores.push_back(score_as_parsed(static_cast<double>(value)));
    return ++pair_size_ == 2;
  }

  bool add(Json value) {
    if (place_ != Place::elsewhere) return false;
    last_ = open_.empty()               ? &result.settings
            : open_.back()->is_object() ? &(*open_.back())[key_]
                                        : &open_.back()->emplace_back();
    *last_ = std::move(value);
    return true;
  }

  /// The container is the table `place` if it is the model's value of `table_key`.
  bool open(Json container, std::string_view table_key, Place place) {
    if (open_.size() == deepest_json || !add(std::move(container))) return false;
    if (open_.size() == 1) {
      is_in_model_ = open_[0]->is_object() && key_ == "model" && last_->is_object();
    }
    if (open_.size() == 2 && is_in_model_ && key_ == table_key) place_ = place;
    open_.push_back(last_);
    return true;
  }

  /// The containers that have begun and not ended, from the root.
  std::vector<Json*> open_;
  Json* last_ = nullptr;
  std::string key_;
  bool is_in_model_ = false;
  Place place_ = Place::elsewhere;
  int pair_size_ = 0;
};

Vocabulary read_vocabulary(const Settings& entries) {
  Vocabulary vocabulary;
  for (const auto& entry : entries.json().items()) {
    const TokenId id = as_id(entry.value(), entries, entry.key());
    entries.expect(vocabulary.add(entry.key(), id), entry.key(), "which is another token's id");
  }
  return vocabulary;
}

void read_scored_tokens(const Json& list, const std::string& path, ModelTables& tables) {
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Json& entry = list[i];
    require(entry.is_array() && entry.size() == 2 && entry[0].is_string() && entry[1].is_number(),
            "'{}': model.vocab[{}] is not a token and its score", path, i);
    tables.vocabulary.push_back(entry[0].get_ref<const std::string&>());
    tables.scores.push_back(score_as_parsed(entry[1].get<double>()));
  }
}

/// A merge is a list of two tokens, or a string with a space between them.
MergeList read_merge_list(const Json& list, const std::string& path) {
  MergeList merges;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Json& merge = list[i];
    if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      for (const Json& token : merge) merges.add_token(token.get_ref<const std::string&>());
      continue;
    }
    require(merge.is_string() && merges.add_line(merge.get_ref<const std::string&>()),
            "'{}': model.merges[{}] is not two tokens", path, i);
  }
  return merges;
}

}  // namespace

bool MergeList::add_line(std::string_view line) {
  if (line.starts_with("#version")) return true;
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) return false;
  add_token(line.substr(0, space));
  add_token(line.substr(space + 1));
  return true;
}

TokenizerDocument take_tables(Json document, const std::string& path) {
  TokenizerDocument result{std::move(document), {}};
  if (!result.settings.contains("model")) return result;
  Json& model = result.settings["model"];
  if (model.contains("vocab") && model["vocab"].is_object()) {
    // This copy of the path to the table puts its name into errors.
    Json alone;
    alone["model"]["vocab"] = std::exchange(model["vocab"], Json::object());
    const Settings file = Settings::of(std::move(alone), path);
    result.tables.vocabulary = read_vocabulary(file.object("model").object("vocab"));
  }
  if (model.contains("vocab") && model["vocab"].is_array()) {
    read_scored_tokens(std::exchange(model["vocab"], Json::array()), path, result.tables);
  }
  if (model.contains("merges") && model["merges"].is_array()) {
    result.tables.merges = read_merge_list(std::exchange(model["merges"], Json::array()), path);
  }
  return result;
}

TokenizerDocument parse_tokenizer(std::string_view text, const std::string& path) {
  if (TableReader reader; Json::sax_parse(text, &reader)) return std::move(reader.result);
  return take_tables(parse_json(text, path), path);
}

}  // namespace reel::detail
