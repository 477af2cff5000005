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
        fallback_ids_(model.flag("byte_fallback", false) ? fallback_ids(vocabulary_) : ByteIds()) {
    constexpr double unknown_penalty = 10;
    unknown_score_ = *std::min_element(scores_.begin(), scores_.end()) - unknown_penalty;
    if (!model.has("unk_id")) return;
    unknown_ = as_id(model.at("unk_id"), model, "unk_id");
    model.expect(*unknown_ < vocabulary_.count(), "unk_id", "which no token has");
  }

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::optional<TokenId> unknown() const override { return unknown_; }

  void encode(std::string_view word, Tokens& out) const override {
    cache_.encode(word, out, [&] { encode_anew(word, out); });
  }

 private:
  /// The best spelling of the word up to some byte.
  struct Path {
    double score = 0;
    /// Its last token, and that token's bytes, which are 0 until a spelling is found.
    TokenId id = 0;
    std::uint32_t size = 0;
  };

  /// Of equal paths, the one whose last token is longest wins.
  std::vector<Path> best_paths(std::string_view word) const {
    std::vector<Path> paths(word.size() + 1);
    for (std::size_t begin = 0; begin < word.size();) {
      const std::size_t character = first_character(word.substr(begin)).size;
      const auto offer = [&](TokenId id, std::size_t size, double score) {
        Path& best = paths[begin + size];
        score += paths[begin].score;
        if (best.size == 0 || score > best.score) {
          best = {score, id, static_cast<std::uint32_t>(size)};
        }
      };
      bool is_known = false;
      trie_.match(TokenTrie::root, word.substr(begin), [&](TokenId id, std::size_t size) {
        offer(id, size, scores_[id]);
        is_known = is_known || size == character;
      });
      if (!is_known) offer(unknown_.value_or(no_id), character, unknown_score_);
      begin += character;
    }
    return paths;
  }

  void encode_anew(std::string_view word, Tokens& out) const {
    const std::vector<Path> paths = best_paths(word);
    const auto is_unknown = [&](std::size_t end) {
      return paths[end].id == unknown_.value_or(no_id);
    };
    // The tokens are found from the last to the first.
    const std::size_t first = out.ids.size();
    for (std::size_t end = word.size(); end > 0;) {
      std::size_t begin = end - paths[end].size;
      if (is_unknown(end)) {
        while (begin > 0 && is_unknown(begin)) begin -= paths[begin].size;
        add_unknown(word.substr(begin, end - begin), begin, out);
      } else {
        out.add(paths[end].id, begin, end);
      }
      end = begin;
    }
    std::reverse(out.ids.begin() + first, out.ids.end());
    if (out.has_spans) std::reverse(out.spans.begin() + first, out.spans.end());
  }

  /// A run of unknown characters is one token, or else its bytes, last first.
  void add_unknown(std::string_view run, std::size_t begin, Tokens& out) const {
    require(unknown_.has_value(), "the text needs an unknown token, and the model has no unk_id");
    const std::size_t end = begin + run.size();
    if (const auto id = vocabulary_.find(run)) return out.add(*id, begin, end);
    const auto has_token = [&](unsigned char byte) { return fallback_ids_[byte].has_value(); };
    if (!std::all_of(run.begin(), run.end(), has_token)) return out.add(*unknown_, begin, end);
    std::for_each(run.rbegin(), run.rend(),
                  [&](unsigned char byte) { out.add(*fallback_ids_[byte], begin, end); });
  }

  static constexpr TokenId no_id = -1;

  Vocabulary vocabulary_;
  /// By id.
  std::vector<double> scores_;
  TokenTrie trie_;
  ByteIds fallback_ids_;
  std::optional<TokenId> unknown_;
  double unknown_score_ = 0;
  WordCache cache_;
};

}  // namespace

std::shared_ptr<const TokenizerModel> read_unigram(const Settings& model, ModelTables&& tables) {
  model.expect(!tables.scores.empty(), "vocab", "which is not a list of tokens with their scores");
  return std::make_shared<Unigram>(model, std::move(tables));
}

}  // namespace reel::detail
