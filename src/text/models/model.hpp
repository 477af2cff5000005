#pragma once

#include <memory>
#include <vector>

#include "io/settings.hpp"
#include "text/models/vocabulary.hpp"
#include "text/unicode.hpp"

namespace reel::detail {

/// The stage of a tokenizer that cuts one word into tokens. Any number of threads may use one.
class TokenizerModel {
 public:
  virtual ~TokenizerModel() = default;

  virtual const Vocabulary& vocabulary() const = 0;

  /// Appends the ids of `word`, which is UTF-8 and not empty.
  virtual void encode(std::string_view word, std::vector<Dim>& ids) const = 0;

  /// The same for a word that is yet to be spelt in the byte-level alphabet. A model may have a
  /// quicker way than to spell it.
  virtual void encode_bytes(std::string_view bytes, std::vector<Dim>& ids) const {
    encode(spell_bytes(bytes), ids);
  }
};

struct ModelTables;

/// Reads a tokenizer.json's "model", of any type in the table of model.cpp.
std::shared_ptr<const TokenizerModel> read_model(const Settings& model, ModelTables&& tables);

std::shared_ptr<const TokenizerModel> read_bpe(const Settings& model, ModelTables&& tables);

}  // namespace reel::detail
