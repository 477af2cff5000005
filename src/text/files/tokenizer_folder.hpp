#pragma once

#include <array>
#include <string>
#include <string_view>

#include "io/settings.hpp"

namespace reel::detail {

/// The file that holds a bare vocabulary, where there is no tokenizer.json.
enum class VocabularyFile { none, vocab_and_merges, word_list, sentencepiece_bpe, unigram };

/// What a class puts around each text.
enum class ClassTemplate { none, class_and_separator, roberta_processing, start_and_end, end };

/// How transformers builds the stages of a class, and sets them from the folder's config.
struct TokenizerRecipe {
  VocabularyFile vocabulary = VocabularyFile::none;
  ClassTemplate around = ClassTemplate::none;
  /// Text is put in NFC and cut by this pattern, in place of GPT-2's.
  const char* word_pattern = nullptr;
  /// add_prefix_space sets the ByteLevel step even within a sequence, and is off unless stated.
  bool sets_byte_prefix = false;
  /// add_prefix_space and legacy decide the SentencePiece stages, which otherwise add no space.
  bool sets_piece_prefix = false;
  /// The config sets the flags of RobertaProcessing.
  bool sets_processor_flags = false;
  /// A mask stands for a word with the space before it.
  bool mask_takes_space = false;
  /// A Unigram vocabulary ends with T5's sentinels. Otherwise it has fairseq's ids.
  bool has_sentinels = false;
};

/// What one of transformers' tokenizer classes adds to a folder's files.
struct TokenizerClass {
  /// Without "Fast".
  std::string_view name;
  /// Those that have this class by default, each between spaces.
  std::string_view model_types{};
  TokenizerRecipe recipe{};
  /// add_bos_token and add_eos_token override the template of tokenizer.json.
  bool overrides_template = false;
  /// The default of each of `token_roles`.
  std::array<std::string_view, 7> roles{};
};

/// A model's folder, as Hugging Face's transformers writes it.
struct TokenizerFolder {
  explicit TokenizerFolder(const std::string& folder);

  std::string file(const char* name) const;
  bool has(const char* name) const;
  /// Empty if the file is absent.
  Settings settings(const char* name) const;
  /// Throws, naming the setting that chose the class, that this file needs one of `classes`.
  [[noreturn]] void refuse_class(const char* name, std::string_view classes) const;

  std::string path;
  /// tokenizer_config.json.
  Settings config;
  /// The file and the key that name the class. The key is empty if nothing does.
  Settings class_source;
  std::string class_key;
  TokenizerClass kind;
};

}  // namespace reel::detail
