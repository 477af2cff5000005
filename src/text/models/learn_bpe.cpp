#include "text/models/learn_bpe.hpp"

#include <queue>
#include <utility>

#include "core/require.hpp"
#include "text/stages/pattern.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

TextMap<Dim> count_words(const std::vector<std::string>& texts, bool add_prefix_space) {
  const Pattern words(gpt2_words);
  TextMap<Dim> counts;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (const auto fault = find_invalid_utf8(texts[i])) {
      refuse("texts[{}] is not UTF-8 at offset {}", i, *fault);
    }
    words.scan(add_prefix_space ? " " + texts[i] : texts[i], [&](std::string_view word, bool) {
      auto found = counts.find(word);
      if (found == counts.end()) found = counts.emplace(word, 0).first;
      found->second += 1;
    });
  }
  return counts;
}

/// The distinct words as linked lists of tokens, with the count and the places of each pair, so
/// that a merge costs time only where it applies.
class Corpus {
 public:
  using Pair = std::pair<TokenId, TokenId>;

  /// The byte b has the id `first_byte` + b.
  Corpus(const TextMap<Dim>& words, TokenId first_byte) {
    for (const auto& [word, count] : words) {
      for (std::size_t i = 0; i < word.size(); ++i) {
        const Dim place = std::ssize(symbols_);
        symbols_.push_back({first_byte + static_cast<unsigned char>(word[i]), count,
                            i == 0 ? none : place - 1, i + 1 == word.size() ? none : place + 1});
      }
    }
    for (Dim place = 0; place < std::ssize(symbols_); ++place) count_pair_at(place, 1);
  }

  /// The most frequent pair that has not been taken yet; of equals, the lowest.
  std::optional<Pair> take_best_pair() {
    for (const Pair& pair : new_pairs_) queue_.push({uses(pair).count, pair});
    new_pairs_.clear();
    while (!queue_.empty()) {
      const auto [queued_count, pair] = queue_.top();
      queue_.pop();
      // After the merge that made a pair, its count can only fall.
      const Dim count = uses(pair).count;
      if (count == 0) continue;
      if (count == queued_count) return pair;
      queue_.push({count, pair});
    }
    return std::nullopt;
  }

  void merge(Pair pair, TokenId result) {
    // Within a word the places are in order, so "aaa" becomes [aa, a].
    const std::vector<Dim> places = std::move(uses(pair).places);
    for (const Dim place : places) {
      Symbol& left = symbols_[place];
      if (left.next == none || Pair(left.id, symbols_[left.next].id) != pair) continue;
      Symbol& right = symbols_[left.next];
      for (const Dim lost : {left.previous, place, left.next}) count_pair_at(lost, -1);
      left.id = result;
      left.next = std::exchange(right.next, none);
      if (left.next != none) symbols_[left.next].previous = place;
      for (const Dim made : {left.previous, place}) count_pair_at(made, 1);
    }
  }

 private:
  static constexpr Dim none = -1;

  struct Symbol {
    TokenId id;
    /// How often its word occurs.
    Dim weight;
    Dim previous;
    Dim next;
  };

  struct Uses {
    Dim count = 0;
    /// Of the left symbols. Some may have changed since.
    std::vector<Dim> places;
  };

  struct Candidate {
    Dim count;
    Pair pair;

    bool operator<(const Candidate& other) const {
      return count != other.count ? count < other.count : pair > other.pair;
    }
  };

  Uses& uses(Pair pair) { return uses_[pair_key(pair.first, pair.second)]; }

  void count_pair_at(Dim place, int sign) {
    if (place == none || symbols_[place].next == none) return;
    const Symbol& left = symbols_[place];
    const Pair pair(left.id, symbols_[left.next].id);
    Uses& found = uses(pair);
    found.count += sign * left.weight;
    if (sign < 0) return;
    if (found.places.empty()) new_pairs_.push_back(pair);
    found.places.push_back(place);
  }

  std::vector<Symbol> symbols_;
  std::unordered_map<std::uint64_t, Uses> uses_;
  std::vector<Pair> new_pairs_;
  std::priority_queue<Candidate> queue_;
};

}  // namespace

LearnedBpe learn_bpe(const std::vector<std::string>& texts, const TrainTokenizerOptions& options) {
  require(options.merges >= 0, "merges must not be negative, but is {}", options.merges);
  LearnedBpe learned;
  std::unordered_set<std::string> taken;
  const auto add = [&](const std::string& token) {
    const bool is_new = taken.insert(token).second;
    if (is_new) learned.tokens.push_back(token);
    return is_new;
  };
  for (const std::string& token : options.special_tokens) {
    require(!token.empty() && !find_invalid_utf8(token),
            "a special token must be UTF-8, and not empty");
    require(add(token), "the special token '{}' is given twice", token);
  }
  for (int byte = 0; byte < 256; ++byte) {
    const std::string token = spell_bytes(std::string(1, static_cast<char>(byte)));
    require(add(token), "the special token '{}' is also the token of a byte", token);
  }

  Corpus corpus(count_words(texts, options.add_prefix_space),
                static_cast<TokenId>(options.special_tokens.size()));
  while (std::ssize(learned.merges) < options.merges) {
    const auto pair = corpus.take_best_pair();
    if (!pair) break;
    // A merge that spelt a special token would let ordinary text produce its id.
    if (!add(learned.tokens[pair->first] + learned.tokens[pair->second])) continue;
    learned.merges.emplace_back(learned.tokens[pair->first], learned.tokens[pair->second]);
    corpus.merge(*pair, static_cast<TokenId>(learned.tokens.size() - 1));
  }
  return learned;
}

}  // namespace reel::detail
