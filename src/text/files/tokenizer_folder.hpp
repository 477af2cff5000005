#pragma once

#include <array>
#include <string>
#include <string_view>

#include "io/settings.hpp"

namespace reel::detail {

/// Whose stages transformers builds around a bare vocabulary.
enum class TokenizerRecipe {
  none,
  gpt2,
  qwen2,
  llama,
  gemma,
  bert,
  mpnet,
  roberta,
  xlm_roberta,
  t5
};

/// What one of transformers' tokenizer classes adds to a folder's files.
struct TokenizerClass {
  /// Without "Fast".
  std::string_view name;
  /// Those that have this class by default, each between spaces.
  std::string_view model_types{};
  TokenizerRecipe recipe = TokenizerRecipe::none;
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
