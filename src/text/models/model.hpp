#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "io/settings.hpp"
#include "text/models/vocabulary.hpp"
#include "text/tokens.hpp"
#include "text/unicode.hpp"

namespace reel::detail {

/// The stage of a tokenizer that cuts one word into tokens. Any number of threads may use one.
class TokenizerModel {
 public:
  virtual ~TokenizerModel() = default;

  virtual const Vocabulary& vocabulary() const = 0;
  /// The token that stands for what the others cannot spell.
  virtual std::optional<TokenId> unknown() const = 0;
  /// Whether that token counts as the text that it stands for, when offsets are trimmed.
  virtual bool unknown_is_its_text() const { return false; }

  /// Appends the tokens of `word`, which is UTF-8 and not empty.
  virtual void encode(std::string_view word, Tokens& out) const = 0;

  /// The same for a word that is yet to be spelt in the byte-level alphabet. A model may have a
  /// quicker way than to spell it.
  virtual void encode_bytes(std::string_view bytes, Tokens& out) const;
};

/// Turns spans of a word in the byte-level alphabet into spans of the bytes that it spells.
void unspell_spans(std::string_view spelt, std::span<ByteSpan> spans);

/// A token for each byte.
using ByteIds = std::array<std::optional<TokenId>, 256>;
/// The tokens <0x00> to <0xFF>.
ByteIds fallback_ids(const Vocabulary& vocabulary);

struct ModelTables;

/// Reads a tokenizer.json's "model", of any type in the table of model.cpp.
std::shared_ptr<const TokenizerModel> read_model(const Settings& model, ModelTables&& tables);

std::shared_ptr<const TokenizerModel> read_bpe(const Settings& model, ModelTables&& tables);
std::shared_ptr<const TokenizerModel> read_unigram(const Settings& model, ModelTables&& tables);
std::shared_ptr<const TokenizerModel> read_word_piece(const Settings& model, ModelTables&& tables);

}  // namespace reel::detail
