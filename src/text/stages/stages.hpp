#pragma once

#include <optional>

#include "text/pipeline.hpp"
#include "text/stages/pattern.hpp"

// Readers of a tokenizer.json's stages. Each refuses, by name, what it cannot follow.
namespace reel::detail {

/// Where the model's settings keep what tokenizer.json has no place for, under the keys of
/// tokenizer_config.json. Hugging Face's tokenizers passes over unknown keys only there.
constexpr const char* kept_config = "tokenizer_config";

// Each of these takes the whole document.
Pipeline read_pipeline(const Settings& document, std::shared_ptr<const TokenizerModel> model);
std::vector<Normalizer> read_normalizer(const Settings& document);
PreTokenizer read_pre_tokenizer(const Settings& document);
PostProcessor read_post_processor(const Settings& document);
Decoder read_decoder(const Settings& document);

Normalizer read_precompiled(const Settings& step);
/// As a Precompiled step keeps its table.
std::string to_base64(std::string_view bytes);
/// Spells a text in the byte-level alphabet.
Normalizer byte_spelling();
/// Matches each run of one script, with the spaces after it.
Pattern script_runs();

/// A row of a stage's table: a value of "type", and the reader of a step of that type.
template <class Read>
struct StageRow {
  std::string_view type;
  Read* read;
};

template <class Rows>
const auto& row_of(const Rows& rows, const Settings& step) {
  const std::string type = step.text("type");
  std::string types;
  for (const auto& row : rows) {
    if (row.type == type) return row;
    types.append(types.empty() ? "" : ", ").append(row.type);
  }
  step.unsupported("type", types);
}

/// The steps of a stage. `list` is where a Sequence of this stage keeps them.
std::vector<Settings> steps_of(const Settings& document, const char* stage, const char* list);

/// Throws in the name of `settings` and `key` unless `value` is an id.
TokenId as_id(const nlohmann::json& value, const Settings& settings, const std::string& key);

/// A string that a step may write many times, so that its length is limited.
std::string short_text(const Settings& step, const char* key,
                       const std::optional<std::string>& fallback = std::nullopt);
std::string one_character(const Settings& step, const char* key);

/// The step's "pattern", which is a String or a Regex.
Pattern read_pattern(const Settings& step);

/// Which pieces Metaspace puts its mark before.
enum class PrependScheme { always, first, never };
PrependScheme read_prepend_scheme(const Settings& metaspace);

}  // namespace reel::detail
