#include "core/require.hpp"
#include "text/models/model.hpp"
#include "text/models/model_tables.hpp"
#include "text/models/token_trie.hpp"
#include "text/models/word_cache.hpp"
#include "text/stages/stages.hpp"

namespace reel::detail {
namespace {

/// BERT's WordPiece takes the longest token that starts a word, then the longest that continues it,
/// and so on. A word that cannot be spelt so, or is too long, is one unknown token.
class WordPiece final : public TokenizerModel {
 public:
  WordPiece(const Settings& model, Vocabulary vocabulary)
      : vocabulary_(std::move(vocabulary)),
        trie_(vocabulary_, model.path()),
        continuing_(trie_.node_of(short_text(model, "continuing_subword_prefix", "##"))),
        unknown_name_(model.text("unk_token", "[UNK]")),
        unknown_(vocabulary_.find(unknown_name_)),
        most_characters_(model.size("max_input_chars_per_word", 100, 0)) {}

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::optional<TokenId> unknown() const override { return unknown_; }

  void encode(std::string_view word, Tokens& out) const override {
    cache_.encode(word, out, [&] {
      const std::size_t first = out.ids.size();
      if (character_count(word) <= most_characters_ && spell(word, out)) return;
      if (!unknown_) refuse("the text needs the unk_token '{}', which has no id", unknown_name_);
      out.ids.resize(first);
      if (out.has_spans) out.spans.resize(first);
      out.add(*unknown_, 0, word.size());
    });
  }

 private:
  /// Returns false, with some tokens appended, if no token continues the word at some place.
  bool spell(std::string_view word, Tokens& out) const {
    std::optional<TokenTrie::Node> from = TokenTrie::root;
    for (std::size_t begin = 0; begin < word.size(); from = continuing_) {
      if (!from) return false;
      TokenId longest = 0;
      std::size_t end = begin;
      trie_.match(*from, word.substr(begin), [&](TokenId id, std::size_t size) {
        longest = id;
        end = begin + size;
      });
      if (end == begin) return false;
      out.add(longest, begin, end);
      begin = end;
    }
    return true;
  }

  Vocabulary vocabulary_;
  TokenTrie trie_;
  /// Where the tokens that continue a word branch off, after their "##".
  std::optional<TokenTrie::Node> continuing_;
  std::string unknown_name_;
  std::optional<TokenId> unknown_;
  std::size_t most_characters_;
  WordCache cache_;
};

}  // namespace

std::shared_ptr<const TokenizerModel> read_word_piece(const Settings& model, ModelTables&& tables) {
  model.expect(model.at("vocab").is_object(), "vocab", "which is not an object");
  return std::make_shared<WordPiece>(model, std::move(tables.vocabulary));
}

}  // namespace reel::detail
