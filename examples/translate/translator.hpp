#pragma once

#include <string>
#include <vector>

#include "recipe.hpp"

namespace example {

using Lines = std::vector<std::string>;

inline constexpr const char* tokenizer_file = "tokenizer.json";

// The special tokens' ids.
inline constexpr Dim pad_token = 0;
inline constexpr Dim start_token = 1;
inline constexpr Dim end_token = 2;

/// Without ASCII's white space at its ends, and with one space for each run of it.
std::string squeezed(const std::string& line);

/// One vocabulary for both languages.
reel::Tokenizer train_tokenizer(const Lines& sentences, Dim merges);

/// The tokens of a line, once it is squeezed.
std::vector<Dim> tokens_of(const reel::Tokenizer& tokenizer, const std::string& line);

struct Translator {
  Translator(const Recipe& chosen, const reel::Tokenizer& vocabulary, Dim seed = 0);

  /// The best translation of each source, which ends with the end token.
  reel::Sequences search(const reel::Sequences& sources) const;
  /// A line for each line. One that is over the length limit is translated in pieces.
  Lines translate(const Lines& lines) const;

  Recipe recipe;
  reel::Tokenizer tokenizer;
  nn::Transformer network;
};

void save_translator(const Translator& translator, const std::string& folder);
Translator load_translator(const std::string& folder);

}  // namespace example
