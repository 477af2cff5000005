#include <algorithm>

#include "core/require.hpp"
#include "text/models/model.hpp"
#include "text/models/model_tables.hpp"
#include "text/models/token_trie.hpp"
#include "text/models/word_cache.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

/// SentencePiece's unigram model spells a word with the tokens whose scores, which are logarithms
/// of probabilities, have the highest sum. The Viterbi algorithm finds them.
class Unigram final : public TokenizerModel {
 public:
  Unigram(const Settings& model, ModelTables&& tables)
      : vocabulary_(std::move(tables.vocabulary)),
        scores_(std::move(tables.scores)),
        trie_(vocabulary_, model.path()),
        fallback_ids_(model.flag("byte_fallback", false) ? fallback_ids(vocabulary_) : ByteIds()),
        unknown_score_(*std::min_element(scores_.begin(), scores_.end()) - 10) {
    if (!model.has("unk_id")) return;
    unknown_ = as_id(model.at("unk_id"), model, "unk_id");
    model.expect(*unknown_ < vocabulary_.count(), "unk_id", "which no token has");
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::optional<TokenId> unknown() const override { return unknown_; }
  bool unknown_is_its_text() const override { return true; }

  void encode(std::string_view word, Tokens& out) const override {
    cache_.encode(word, out, [&] { encode_anew(word, out); });
  }

 private:
  /// A token in the lattice of a word's spellings.
  struct Edge {
    TokenId id = 0;
    /// In bytes. It is 0 for no token.
    std::uint32_t size = 0;
  };

  /// For each byte that starts a token of the best spelling, that token. Of equal spellings, the
  /// one whose last token is longest wins.
  std::vector<Edge> best_spelling(std::string_view word) const {
    std::vector<Edge> edges(word.size() + 1);
    std::vector<double> totals(edges.size());
    for (std::size_t begin = 0, character = 0; begin < word.size(); begin += character) {
      const auto relax = [&](TokenId id, std::size_t size, double score) {
        const double total = totals[begin] + score;
        if (edges[begin + size].size > 0 && total <= totals[begin + size]) return;
        totals[begin + size] = total;
        edges[begin + size] = {id, static_cast<std::uint32_t>(size)};
      };
      const std::string_view rest = word.substr(begin);
      character = first_character(rest).size;
      trie_.match(TokenTrie::root, rest,
                  [&](TokenId id, std::size_t size) { relax(id, size, scores_[id]); });
      relax(unknown_.value_or(no_id), character, unknown_score_);
    }
    // So far each edge lies at its end. Those on the best path move to their starts.
    Edge edge = edges.back();
    for (std::size_t place = word.size(); place > 0;) {
      place -= edge.size;
      std::swap(edge, edges[place]);
    }
    return edges;
  }

  void encode_anew(std::string_view word, Tokens& out) const {
    const std::vector<Edge> edges = best_spelling(word);
    for (std::size_t begin = 0, end = 0; begin < word.size(); begin = end) {
      while (end < word.size() && edges[end].id == unknown_.value_or(no_id)) end += edges[end].size;
      if (end > begin) {
        add_unknown(word.substr(begin, end - begin), begin, out);
      } else {
        end += edges[begin].size;
        out.add(edges[begin].id, begin, end);
      }
    }
  }

  /// A run of unknown characters is spelt by its bytes' tokens if it can be, or else is one token.
  void add_unknown(std::string_view run, std::size_t begin, Tokens& out) const {
    require(unknown_.has_value(), "the text needs an unknown token, and the model has no unk_id");
    const std::size_t end = begin + run.size();
    const auto has_token = [&](unsigned char byte) { return fallback_ids_[byte].has_value(); };
    if (!std::all_of(run.begin(), run.end(), has_token) || run == *vocabulary_.token(*unknown_)) {
      return out.add(*unknown_, begin, end);
    }
    for (const unsigned char byte : run) out.add(fallback_ids_[byte].value_or(0), begin, end);
  }

  static constexpr TokenId no_id = -1;

  Vocabulary vocabulary_;
  /// By id.
  std::vector<double> scores_;
  TokenTrie trie_;
  ByteIds fallback_ids_;
  /// Of one character. It is so low that any token for that character does better.
  double unknown_score_;
  std::optional<TokenId> unknown_;
  WordCache cache_;
};

}  // namespace

std::shared_ptr<const TokenizerModel> read_unigram(const Settings& model, ModelTables&& tables) {
  model.expect(!tables.scores.empty(), "vocab", "which is not a list of tokens with their scores");
  return std::make_shared<Unigram>(model, std::move(tables));
}

}  // namespace reel::detail
