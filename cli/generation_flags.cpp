#include "generation_flags.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdio>

#include "reel/modes.hpp"

namespace cli {
namespace {

namespace nn = reel::nn;

std::string name_of(nn::Ending ending) {
  switch (ending) {
    case nn::Ending::max_tokens: return "max_tokens";
    case nn::Ending::end_token: return "end_token";
    case nn::Ending::stop_string: return "stop_string";
    case nn::Ending::cancelled: break;
  }
  return "cancelled";
}

program::JsonObject object_of(const nn::TokenScore& score, const reel::Tokenizer& tokenizer) {
  const bool is_known = score.token < tokenizer.size();
  return {{{"id", score.token},
           {"text", is_known ? tokenizer.decode(std::vector{score.token}) : std::string()},
           {"log_probability", score.log_probability}}};
}

reel::Constraint schema_in(const std::string& path, const reel::Tokenizer& tokenizer) {
  const std::string schema = read_small_file(path);
  try {
    return reel::Constraint::json_schema(schema, tokenizer);
  } catch (const reel::Error& error) {
    throw reel::Error(fmt::format("{}: {}", path, error.reason()));
  }
}

}  // namespace

CLI::Option* add_beams_flag(CLI::App& verb, std::optional<Dim>& beams) {
  return verb.add_option("--beams", beams, "Search with so many beams; 1 for no search")
      ->transform(program::whole_number(1, 256));
}

nn::GenerateOptions with_beams(nn::GenerateOptions options, std::optional<Dim> beams) {
  if (beams == 1) options.beams.reset();
  if (!beams || *beams == 1) return options;
  options.beams = options.beams.value_or(nn::BeamOptions{
      .length_penalty = nn::LengthPenalty::power, .alpha = 1, .as_transformers = true});
  options.beams->beam = *beams;
  return options;
}

void add_generation_flags(CLI::App& verb, GenerationFlags& flags, const std::string& usual_length) {
  using program::number;
  using program::whole_number;
  verb.add_option("--max-tokens", flags.max_tokens,
                  "The most tokens to add; by default the folder's, or " + usual_length)
      ->transform(whole_number(0));
  verb.add_flag("--greedy", flags.greedy, "Always take the likeliest token");
  verb.add_option("--temperature", flags.temperature, "Lower is safer")->transform(number(0, 100));
  verb.add_option("--top-k", flags.top_k, "Choose among this many tokens; 0 for all")
      ->transform(whole_number(0));
  verb.add_option("--top-p", flags.top_p, "Choose within this share of the probability")
      ->transform(number(1e-3, 1));
  verb.add_option("--min-p", flags.min_p,
                  "Leave out what is below this share of the best probability")
      ->transform(number(0, 1));
  verb.add_option("--repetition-penalty", flags.repetition_penalty, "Above 1, repeat less")
      ->transform(number(0.01, 100));
  CLI::Option* beams = add_beams_flag(verb, flags.beams);
  add_text(verb, "--stop", flags.stop, "End before this text");
  CLI::Option* schema = add_text(verb, "--json-schema", flags.json_schema,
                                 "Write JSON that is valid under the schema in this file");
  verb.add_option("--choice", flags.choices, "Write one of these texts; give the flag for each")
      ->check(program::not_empty())
      ->excludes(schema);
  verb.add_option("--speculate", flags.speculation,
                  "Guess up to so many tokens at a step from the text so far; it speeds up copying")
      ->transform(whole_number(0, 256));
  const auto mode = std::make_shared<std::optional<reel::BatchInvariant>>();
  verb.add_flag_callback(
      "--reproducible", [mode] { mode->emplace(); },
      "No bit depends on the other prompts or on what was cached; slower unless quantized");
  verb.add_option("--seed", flags.seed, "The same seed gives the same text")
      ->transform(whole_number(0, 1e15))
      ->capture_default_str();
  verb.add_flag("--ids", flags.ids, "Print the tokens' ids instead of their text");
  add_json_flag(verb, flags.json);
  verb.add_option("--log-probabilities", flags.log_probabilities,
                  "Add each token's to the JSON, with so many alternatives")
      ->transform(whole_number(0, 100))
      ->needs("--json")
      ->excludes(beams);
}

nn::Decoding decoding_of(const GenerationFlags& flags) {
  const bool is_greedy = flags.greedy || flags.temperature == 0.0;
  const bool asks_to_sample = flags.temperature || flags.top_k || flags.top_p || flags.min_p;
  if (flags.beams > 1 && (is_greedy || asks_to_sample)) {
    throw reel::Error(
        "a beam search neither samples nor is greedy; give --beams without those flags");
  }
  if (is_greedy) return nn::Decoding::greedy;
  const bool has_no_beams = flags.beams == 1 || asks_to_sample || flags.log_probabilities;
  return has_no_beams ? nn::Decoding::sampling : nn::Decoding::as_stored;
}

nn::GenerateOptions with_flags(nn::GenerateOptions options, const GenerationFlags& flags,
                               const reel::Tokenizer& tokenizer) {
  options = with_beams(std::move(options), flags.beams);
  if (flags.max_tokens) {
    options.max_tokens = *flags.max_tokens;
    options.max_length = 0;
  }
  options.repetition_penalty = flags.repetition_penalty.value_or(options.repetition_penalty);
  options.speculation = flags.speculation.value_or(options.speculation);
  options.log_probabilities = flags.log_probabilities;
  if (!flags.json_schema.empty()) options.constraint = schema_in(flags.json_schema, tokenizer);
  if (!flags.choices.empty())
    options.constraint = reel::Constraint::one_of(flags.choices, tokenizer);
  if (decoding_of(flags) == nn::Decoding::greedy) return options;
  nn::SamplingOptions& sampling = options.sampling;
  sampling = {flags.temperature.value_or(sampling.temperature > 0 ? sampling.temperature : 1),
              flags.top_k.value_or(sampling.top_k), flags.top_p.value_or(sampling.top_p),
              flags.min_p.value_or(sampling.min_p)};
  return options;
}

bool print_piece(std::string_view piece) {
  fmt::print("{}", piece);
  return std::fflush(stdout) == 0;
}

void end_text(const GenerationFlags& flags, const nn::Continuation& result) {
  if (flags.ids) fmt::print("{}", fmt::join(result.tokens, " "));
  if (flags.ids || flags.json || isatty(STDOUT_FILENO) != 0) print_piece("\n");
}

program::JsonFields fields_of(const nn::Continuation& result, const reel::Tokenizer& tokenizer) {
  program::JsonFields fields{{"text", result.text},
                             {"ids", result.tokens},
                             {"tokens", std::ssize(result.tokens)},
                             {"ending", name_of(result.ending)}};
  std::vector<program::JsonObject> scores;
  for (const nn::StepScores& step : result.log_probabilities) {
    std::vector<program::JsonObject> likeliest;
    likeliest.reserve(step.likeliest.size());
    for (const nn::TokenScore& other : step.likeliest)
      likeliest.push_back(object_of(other, tokenizer));
    scores.emplace_back(object_of(step.chosen, tokenizer))
        .fields.emplace_back("likeliest", likeliest);
  }
  if (!scores.empty()) fields.emplace_back("log_probabilities", scores);
  return fields;
}

void require_complete(const GenerationFlags& flags, const nn::Continuation& result) {
  if ((flags.json_schema.empty() && flags.choices.empty()) ||
      result.ending == nn::Ending::end_token)
    return;
  throw reel::Error(fmt::format(
      "the text was cut off after {} tokens, and is not complete{}", result.tokens.size(),
      result.ending == nn::Ending::max_tokens ? "; raise --max-tokens" : ""));
}

}  // namespace cli
