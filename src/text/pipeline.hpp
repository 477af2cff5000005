#pragma once

#include <functional>
#include <span>
#include <unordered_set>

#include "reel/text/tokenizer.hpp"
#include "text/added_tokens.hpp"
#include "text/models/model.hpp"
#include "text/stages/piece.hpp"

namespace reel::detail {

using PieceSink = FunctionRef<void(const Piece&)>;

/// Writes the normal form of `text`, which is not empty.
using Normalizer = std::function<void(std::string_view text, Rewriter& out)>;

/// Cuts a piece into smaller ones. Neither it nor they are empty.
using Splitter = std::function<void(const Piece& piece, PieceSink sink)>;

struct PreTokenizer {
  std::vector<Splitter> splitters;
  /// The words are yet to be spelt in the byte-level alphabet, which is left to the model.
  bool gives_bytes = false;
};

/// The ids around each text.
struct Template {
  std::vector<Dim> before;
  std::vector<Dim> after;

  bool operator==(const Template&) const = default;
};

/// Takes more characters of the current token. Tokens pass in parts, so that text still streams
/// after a step has fused them all into one.
using TokenSink = FunctionRef<void(std::string_view part, bool ends_token)>;

/// Turns a stream of tokens into another.
struct DecoderStep {
  std::function<void(DecoderState&, std::string_view part, bool ends_token, TokenSink out)> push;
  /// Gives what is still held at the end of the text. It may be null.
  std::function<void(DecoderState&, TokenSink out)> finish{};
  /// `push` is given only whole tokens.
  bool needs_whole_tokens = false;
};

/// Both functions take one state for each step, and return the text that has become certain.
struct Decoder {
  std::string push(std::string_view token, std::span<DecoderState> states) const;
  /// Resets the states.
  std::string finish(std::span<DecoderState> states) const;

  std::vector<DecoderStep> steps;
  /// The first step reads the byte-level alphabet.
  bool is_byte_level = false;
};

/// The stages of a tokenizer, in the order in which text passes through them.
struct Pipeline {
  /// Gives `sink` the normal form of `piece`, unless that is empty.
  void normalize(const Piece& piece, PieceSink sink) const;
  std::vector<Dim> encode(std::string_view text, const EncodeOptions& options) const;

  /// Throws if no token has the id.
  const std::string& token(Dim id) const;
  std::optional<TokenId> find(std::string_view token) const;
  Dim size() const;
  /// The token as the decoder should see it.
  std::string decoder_input(Dim id) const;

  AddedTokens raw_tokens{};
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens{};
  PreTokenizer pre_tokenizer;
  std::shared_ptr<const TokenizerModel> model;
  Template around{};
  Decoder decoder;

  /// The added tokens that the model's vocabulary lacks.
  Vocabulary added{};
  std::unordered_set<Dim> special_ids{};
  /// What the tokens in `normalized_tokens` match, and so what they decode to.
  std::unordered_map<Dim, std::string> normalized_forms{};
  bool splits_special = false;
  std::optional<Dim> start_token{};
  std::optional<Dim> end_token{};
  std::optional<Dim> padding_token{};

  /// The tokenizer.json that all this came from.
  std::string source{};
  /// If a folder's other files changed anything, the document anew, but for the model's own keys.
  std::string changes{};
};

/// Lets the library's own loaders make a Tokenizer.
struct TokenizerAccess {
  static Tokenizer make(Pipeline pipeline) {
    return Tokenizer(std::make_shared<const Pipeline>(std::move(pipeline)));
  }
};

}  // namespace reel::detail
