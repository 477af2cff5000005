#pragma once

#include <optional>

#include "common_flags.hpp"
#include "json_line.hpp"

// What `generate` and `chat` share.
namespace cli {

/// One that is not given leaves the choice to the model's folder.
struct GenerationFlags {
  std::optional<Dim> max_tokens{};
  bool greedy = false;
  std::optional<double> temperature{};
  std::optional<Dim> top_k{};
  std::optional<double> top_p{};
  std::optional<double> min_p{};
  std::optional<double> repetition_penalty{};
  std::optional<Dim> beams{};
  std::string stop{};
  std::string json_schema{};
  std::vector<std::string> choices{};
  std::optional<Dim> speculation{};
  std::optional<Dim> log_probabilities{};
  Dim seed = 1;
  bool ids = false;
  bool json = false;
};

CLI::Option* add_beams_flag(CLI::App& verb, std::optional<Dim>& beams);
/// A folder with no beams of its own gets transformers' defaults for them.
reel::nn::GenerateOptions with_beams(reel::nn::GenerateOptions options, std::optional<Dim> beams);

/// `usual_length` is what the help says of --max-tokens.
void add_generation_flags(CLI::App& verb, GenerationFlags& flags, const std::string& usual_length);

/// Which of the folder's settings the flags leave in force.
reel::nn::Decoding decoding_of(const GenerationFlags& flags);

/// The folder's options with the flags over them. They sample unless told otherwise.
reel::nn::GenerateOptions with_flags(reel::nn::GenerateOptions options,
                                     const GenerationFlags& flags,
                                     const reel::Tokenizer& tokenizer);

/// Returns false if the output is closed.
bool print_piece(std::string_view piece);
/// Ends the text that has been printed, or prints the ids.
void end_text(const GenerationFlags& flags, const reel::nn::Continuation& result);
/// What --json gives of any continuation.
program::JsonFields fields_of(const reel::nn::Continuation& result,
                              const reel::Tokenizer& tokenizer);
/// Throws if the text was to keep to a schema or a choice, and is cut off.
void require_complete(const GenerationFlags& flags, const reel::nn::Continuation& result);

}  // namespace cli
