#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/error.hpp"
#include "reel/shape.hpp"
#include "reel/text/encoded_text.hpp"

namespace reel {

namespace detail {
struct Pipeline;
struct TokenizerAccess;

/// What one step of a decoder remembers of a text.
struct DecoderState {
  /// The tokens that the step has been given whole.
  Dim tokens = 0;
  /// The start of the next one.
  std::string partial;
  // Each kind of step has its own use for these two.
  std::string held;
  Dim count = 0;
};
}  // namespace detail

struct TrainTokenizerOptions {
  /// Training stops sooner if every word has become one token.
  Dim merges = 10'000;
  /// These get the ids 0, 1, 2, ... The 256 bytes follow, then the merged tokens.
  std::vector<std::string> special_tokens{};
  /// Put a space before each text, so that its first word is spelt like the others. `decode`
  /// takes it off again.
  bool add_prefix_space = false;
};

struct EncodeOptions {
  /// Whether a special token's name in the text gives its id. Otherwise it is ordinary text, as it
  /// always is if the tokenizer's config sets `split_special_tokens`.
  bool match_special = false;
  /// Add the tokens that the tokenizer puts around each text, such as Llama's first token.
  bool add_special = true;
};

struct DecodeOptions {
  bool skip_special = false;
};

/// Byte-pair encoding, WordPiece or Unigram, with Hugging Face's ids. Immutable, cheap to copy, and
/// safe to use from several threads. A move is a copy, so its source stays usable.
class Tokenizer {
 public:
  Tokenizer(const Tokenizer&) = default;
  Tokenizer& operator=(const Tokenizer&) = default;

  /// Learns byte-level merges within the words that GPT-2's pattern finds. Of equally frequent
  /// pairs, the one with the lowest left id wins, then the one with the lowest right id.
  static Tokenizer train(const std::vector<std::string>& texts,
                         const TrainTokenizerOptions& options = {}, Where where = {});

  /// `path` is a tokenizer.json, a GGUF file, or a model's folder, which is read as transformers
  /// reads it. Throws, naming it, on a setting that reel cannot follow exactly.
  static Tokenizer load(const std::string& path, Where where = {});

  /// Whether `folder` has a tokenizer's vocabulary, in any format.
  static bool exists(const std::string& folder, Where where = {});

  /// Writes a tokenizer.json at `path`, or into it if it is a folder. That one file keeps what a
  /// folder's other files had added.
  void save(const std::string& path, Where where = {}) const;

  /// Writes tokenizer.json and a tokenizer_config.json into `folder`, which is made if need be, so
  /// that transformers' AutoTokenizer gives the same ids and roles.
  void save_pretrained(const std::string& folder, Where where = {}) const;

  /// Throws, giving the offset, if the text is not UTF-8.
  std::vector<Dim> encode(std::string_view text, const EncodeOptions& options = {},
                          Where where = {}) const;

  /// `encode` for an encoder's input: a text, a pair or a list of words, cut to `max_length`, with
  /// type ids and each token's offsets. Throws if the text that may be cut would lose every token.
  EncodedText tokenize(const TextInput& input, const TokenizeOptions& options = {},
                       Where where = {}) const;

  /// All of a long input, as windows of `max_length` that overlap by `stride`. The first is what
  /// `tokenize` gives. A pair needs `only_first` or `only_second`, and each window has the other
  /// text whole. Throws unless a window has room for more than `stride` tokens of the text.
  std::vector<EncodedText> windows(const TextInput& input, const TokenizeOptions& options,
                                   Where where = {}) const;

  /// Always UTF-8: bytes that form no character become U+FFFD. Throws on an unknown id.
  std::string decode(const std::vector<Dim>& ids, const DecodeOptions& options = {},
                     Where where = {}) const;

  /// One more than the highest id.
  Dim size() const;

  // Tokens are spelt as in tokenizer.json, such as "<|endoftext|>" or "Ġthe".
  bool contains(std::string_view token) const;
  /// Throws if there is no such token.
  Dim id(std::string_view token, Where where = {}) const;
  std::string token(Dim id, Where where = {}) const;

  bool is_special(Dim id) const;

  // The ids of the tokens that have these roles: bos_token, eos_token, pad_token, cls_token,
  // sep_token, mask_token and unk_token.
  std::optional<Dim> start_token() const;
  std::optional<Dim> end_token() const;
  std::optional<Dim> padding_token() const;
  std::optional<Dim> class_token() const;
  std::optional<Dim> separator_token() const;
  std::optional<Dim> mask_token() const;
  std::optional<Dim> unknown_token() const;

  /// The folder's `model_max_length`, if it states one. Nothing is cut to it unless you ask.
  std::optional<Dim> max_length() const;
  /// The folder's `padding_side`, or else the right.
  TextSide padding_side() const;

 private:
  friend class TextStream;
  friend struct detail::TokenizerAccess;
  explicit Tokenizer(std::shared_ptr<const detail::Pipeline> pipeline);

  std::shared_ptr<const detail::Pipeline> pipeline_;
};

/// Decodes one id at a time. The pieces, joined, equal `decode` of all the ids. Some tokenizers
/// drop the space that starts a text, so to continue a prompt, push its ids first. A move is a
/// copy.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer, const DecodeOptions& options = {});
  TextStream(const TextStream&) = default;
  TextStream& operator=(const TextStream&) = default;

  /// The characters that this id completes, which may be none.
  std::string push(Dim id, Where where = {});

  /// What was held back, such as U+FFFD if the ids ended within a character. The stream is then
  /// ready for a new text.
  std::string finish();

 private:
  std::shared_ptr<const detail::Pipeline> pipeline_;
  DecodeOptions options_;
  std::vector<detail::DecoderState> states_;
};

}  // namespace reel
