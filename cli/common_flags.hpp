#pragma once

#include <CLI/CLI.hpp>

#include "open_model.hpp"
#include "program.hpp"
#include "reel/io.hpp"

// The flags that several verbs share.
namespace cli {

using reel::Dim;

/// As in Hugging Face's tokenizers, a special token's name in a text stands for that token.
inline constexpr reel::EncodeOptions with_special_names{.match_special = true};

/// A template, a schema, messages or a passage. Its parser may have a lower limit.
inline std::string read_small_file(const std::string& path) {
  return reel::read_text_within(path, 100'000'000);
}

/// A flag whose value is a path, or another text that may not be empty.
CLI::Option* add_text(CLI::App& verb, const std::string& name, std::string& value,
                      const std::string& help);

void add_json_flag(CLI::App& verb, bool& json);
/// For a verb that prints JSON anyway, so that a program may give --json to any.
void add_json_flag(CLI::App& verb);

/// --model and --adapter. Returns the first, which is required.
CLI::Option* add_model_flags(CLI::App& verb, ModelFlags& flags);
/// A flag whose value is the name of one of `weight_dtypes`.
CLI::Option* add_dtype(CLI::App& verb, const std::string& name, std::string& value,
                       const std::string& help);
/// --weights and --exact.
void add_weights_flag(CLI::App& verb, ModelFlags& flags);

}  // namespace cli
