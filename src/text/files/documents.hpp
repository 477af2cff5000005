#pragma once

#include <map>

#include "io/json.hpp"
#include "text/files/tokenizer_folder.hpp"
#include "text/stages/stages.hpp"

// Writers of a tokenizer.json and of its parts. Every tokenizer is built from such a document.
namespace reel::detail {

inline constexpr const char* qwen_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// A token as SentencePiece and GGUF store it.
struct SentencePiece {
  enum Type : std::uint64_t { normal = 1, unknown, control, user_defined, unused, byte };

  std::string text;
  float score = 0;
  std::uint64_t type = normal;
};

/// BPE on these pieces, in the order of their ids, with no other stages yet.
Json sentencepiece_document(const std::vector<SentencePiece>& pieces);
/// Control and user-defined pieces are found in a text before it is normalized.
Json added_tokens_of(const std::vector<SentencePiece>& pieces);

/// GPT-2's, with no tokens.
Json byte_level_document();

/// From vocab.json and merges.txt.
Json convert_vocab_and_merges(const TokenizerFolder& folder);
/// From WordPiece's vocab.txt.
Json convert_word_list(const TokenizerFolder& folder);
/// From SentencePiece's tokenizer.model.
Json convert_sentencepiece(const TokenizerFolder& folder);
/// From SentencePiece's unigram model in the file `name`.
Json convert_unigram(const TokenizerFolder& folder, const char* name);

/// An entry of "added_tokens", with no id yet.
Json added_token(const std::string& content, bool is_special);
/// The same from an object with a content and any of the flags.
Json added_token(const Settings& entry, bool is_special);

/// The entries of a tokenizer_config.json's added_tokens_decoder, by id.
std::map<TokenId, Json> listed_tokens(const Settings& config);

/// Sets the normalizer, the pre-tokenizer and the decoder that write a space as SentencePiece does.
/// The legacy form prepends in the normalizer, so also to a text that starts with a space.
void set_sentencepiece_stages(Json& document, PrependScheme scheme, bool is_legacy);

/// Sets a post-processor that puts these tokens around each text, in a pair too.
void set_template(Json& document, const std::vector<std::pair<std::string, Dim>>& before,
                  const std::vector<std::pair<std::string, Dim>>& after);

/// Sets the post-processor of an encoder's class, with the tokens that have the roles in
/// `pipeline`. Other classes have none.
void set_class_template(Json& document, const TokenizerFolder& folder, const Pipeline& pipeline);

}  // namespace reel::detail
