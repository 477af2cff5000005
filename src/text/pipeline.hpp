#pragma once

#include <array>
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
  /// Gives each word that the caller has cut out the space that a byte-level vocabulary expects
  /// before it. It may be null.
  Splitter before_given_words{};
};

/// The ids around a single text.
struct Around {
  std::vector<Dim> before;
  std::vector<Dim> after;

  bool operator==(const Around&) const = default;
};

/// A place in a model's input, for one of the texts or else for the token `id`.
struct Slot {
  std::optional<Dim> text{};
  Dim id = 0;
  Dim type = 0;
};
using Template = std::vector<Slot>;

/// A step that takes the spaces at a token's ends out of its offsets.
struct OffsetTrim {
  /// One space before the first token counts as added, and so has no bytes to take out.
  bool spares_prefix_space = false;
};

struct PostProcessor {
  Around around() const;

  Template single;
  /// Empty if the file has none.
  Template pair;
  std::vector<OffsetTrim> trims;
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

/// The tokens of a text. If they have spans, each has its word too.
struct TextTokens {
  struct Word {
    Dim place = 0;
    bool is_added_token = false;
  };

  Tokens tokens{};
  std::vector<Word> words{};
};

struct TextRules {
  bool match_special = false;
  /// The text is the word in this place of a list that the caller gave.
  std::optional<Dim> word{};
  /// If it is not empty, it has a 1 for each byte of the text that can be no part of a special
  /// token.
  std::string_view given{};
};

/// The tokens that have roles, in the order of `token_roles`.
enum class Role { start, end, unknown, separator, padding, classifier, mask };
/// Their keys in tokenizer_config.json, in the order in which transformers gives new ids.
constexpr std::array<const char*, 7> token_roles{"bos_token", "eos_token", "unk_token", "sep_token",
                                                 "pad_token", "cls_token", "mask_token"};

/// What a tokenizer's files say of cutting and padding.
struct LengthSettings {
  std::optional<Dim> max_length{};
  TextSide truncation_side = TextSide::right;
  TextSide padding_side = TextSide::right;
};

/// The stages of a tokenizer, in the order in which text passes through them.
struct Pipeline {
  /// Gives `sink` the normal form of `piece`, unless that is empty.
  void normalize(const Piece& piece, PieceSink sink) const;
  /// Appends the tokens of `text`, which is UTF-8, with none around them.
  void tokenize(std::string_view text, const TextRules& rules, TextTokens& out) const;
  std::vector<Dim> encode(std::string_view text, const EncodeOptions& options) const;

  /// Throws if no token has the id.
  const std::string& token(Dim id) const;
  std::optional<TokenId> find(std::string_view token) const;
  Dim size() const;
  std::optional<Dim>& role(Role which) { return roles[static_cast<int>(which)]; }
  std::optional<Dim> role(Role which) const { return roles[static_cast<int>(which)]; }
  /// The token as the decoder should see it.
  std::string decoder_input(Dim id) const;

  AddedTokens raw_tokens{};
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens{};
  PreTokenizer pre_tokenizer;
  std::shared_ptr<const TokenizerModel> model;
  PostProcessor post_processor;
  Decoder decoder;

  /// The added tokens that the model's vocabulary lacks.
  Vocabulary added{};
  std::unordered_set<Dim> special_ids{};
  /// What the tokens in `normalized_tokens` match, and so what they decode to.
  std::unordered_map<Dim, std::string> normalized_forms{};
  bool splits_special = false;
  std::array<std::optional<Dim>, token_roles.size()> roles{};
  LengthSettings lengths{};
  /// That of `post_processor`.
  Around around{};

  /// The tokenizer.json that all this came from.
  std::string source{};
  /// If a folder's other files changed anything, the document anew, but for the model's own keys.
  std::string changes{};
};

/// Lets the library make a Tokenizer, and look into one.
struct TokenizerAccess {
  static Tokenizer make(Pipeline pipeline) {
    return Tokenizer(std::make_shared<const Pipeline>(std::move(pipeline)));
  }
  static const Pipeline& pipeline(const Tokenizer& tokenizer) { return *tokenizer.pipeline_; }
};

}  // namespace reel::detail
