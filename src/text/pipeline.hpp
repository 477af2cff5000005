#pragma once

#include <functional>
#include <unordered_set>

#include "reel/text/tokenizer.hpp"
#include "text/added_tokens.hpp"
#include "text/bpe.hpp"

namespace reel::detail {

using TextSink = FunctionRef<void(std::string_view)>;

using Normalizer = std::function<std::string(std::string_view text)>;
/// Cuts a piece of text, which is not empty, into smaller ones.
using Splitter = std::function<void(std::string_view piece, bool starts_text, TextSink sink)>;

struct PreTokenizer {
  std::vector<Splitter> splitters;
  bool is_byte_level = false;
};

/// The ids around each text.
struct Template {
  std::vector<Dim> before;
  std::vector<Dim> after;
};

/// Gives each token's bytes without looking at its neighbours, so that text can be streamed.
struct Decoder {
  std::vector<std::function<std::string(std::string_view token, bool is_first)>> steps;
  /// The first step reads `spell_bytes`.
  bool is_byte_level = false;
};

/// The stages of a tokenizer, in the order in which text passes through them.
struct Pipeline {
  std::string normalize(std::string_view text) const;
  std::vector<Dim> encode(std::string_view text, const EncodeOptions& options) const;

  /// Throws if no token has the id.
  const std::string& token(Dim id) const;
  std::optional<TokenId> find(std::string_view token) const;
  Dim size() const;
  std::string bytes_of(Dim id, bool is_first) const;

  AddedTokens raw_tokens{};
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens{};
  PreTokenizer pre_tokenizer;
  Bpe model;
  Template around{};
  Decoder decoder;

  /// The added tokens that the model's vocabulary lacks.
  Vocabulary added{};
  std::unordered_set<Dim> special_ids{};
  /// What the tokens in `normalized_tokens` match, and so what they decode to.
  std::unordered_map<Dim, std::string> normalized_forms{};
  /// The tokenizer.json that all this came from.
  std::string source{};
};

}  // namespace reel::detail
