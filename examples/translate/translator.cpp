#include "translator.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sstream>

namespace example {
namespace {

/// No size is used to build a model until the file's own tensors bear it out.
bool could_fit(const Recipe& r, Dim vocab, const reel::NamedTensors& tensors) {
  const auto real = [](Dim size) { return std::abs(static_cast<double>(size)); };
  const double heads = real(r.heads) * (real(r.head_dim) + real(r.value_head_dim));
  const double layer =
      real(r.ff_dim) + heads + (r.head_dim == 0 || r.value_head_dim == 0 ? real(r.dim) : 0);
  const double rows =
      real(vocab) + (r.learned_positions ? real(r.max_length) : 0) + real(r.depth) * layer;
  return r.ff_dim > 0 && r.depth <= tensors.size() && rows * real(r.dim) <= real(tensors.numel());
}

}  // namespace

std::string squeezed(const std::string& line) {
  std::istringstream words(line);
  std::string result;
  for (std::string word; words >> word;) result += (result.empty() ? "" : " ") + word;
  return result;
}

reel::Tokenizer train_tokenizer(const Lines& sentences, Dim merges) {
  Lines texts;
  for (const std::string& sentence : sentences) texts.push_back(squeezed(sentence));
  return reel::Tokenizer::train(
      texts,
      {.merges = merges, .special_tokens = {"<pad>", "<s>", "</s>"}, .add_prefix_space = true});
}

std::vector<Dim> tokens_of(const reel::Tokenizer& tokenizer, const std::string& line) {
  const std::string text = squeezed(line);
  return text.empty() ? std::vector<Dim>() : tokenizer.encode(text);
}

Translator::Translator(const Recipe& chosen, const reel::Tokenizer& vocabulary, Dim seed)
    : recipe(chosen),
      tokenizer(vocabulary),
      network(nn::Scope::root({.seed = seed}), model_options(recipe, tokenizer.size())) {}

reel::Sequences Translator::search(const reel::Sequences& sources) const {
  const nn::BeamOptions options{
      .beam = recipe.beam,
      .length_penalty = recipe.power_penalty ? nn::LengthPenalty::power : nn::LengthPenalty::gnmt,
      .alpha = recipe.alpha,
      .start_token = start_token,
      .end_tokens = {end_token},
      .banned_tokens = {pad_token, start_token},
      .min_tokens = 1};
  reel::Sequences targets;
  for (const nn::Hypotheses& found : nn::beam_search(network, sources, options)) {
    targets.push_back(found.at(0).tokens);
  }
  return targets;
}

Lines Translator::translate(const Lines& lines) const {
  const Dim room = recipe.max_length - 1;
  reel::Sequences pieces;
  std::vector<std::size_t> line_of_piece;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    const std::vector<Dim> tokens = tokens_of(tokenizer, lines[line]);
    const Dim length = std::ssize(tokens);
    if (length > room) {
      fmt::print(stderr, "Line {} has {} tokens, so it is translated in pieces of {}.\n", line + 1,
                 length, room);
    }
    for (Dim first = 0; first < length; first += room) {
      pieces.emplace_back(tokens.begin() + first, tokens.begin() + std::min(first + room, length));
      pieces.back().push_back(end_token);
      line_of_piece.push_back(line);
    }
  }
  Lines translations(lines.size());
  const reel::Sequences targets = search(pieces);
  for (std::size_t piece = 0; piece < targets.size(); ++piece) {
    translations[line_of_piece[piece]] += " " + tokenizer.decode(targets[piece]);
  }
  // This also takes out any line break that the model wrote.
  for (std::string& translation : translations) translation = squeezed(translation);
  return translations;
}

void save_translator(const Translator& translator, const std::string& folder) {
  translator.tokenizer.save(folder + "/" + tokenizer_file);
  reel::save(translator.network.state(), folder + "/" + weights_file,
             {.metadata = to_metadata(translator.recipe)});
}

Translator load_translator(const std::string& folder) {
  const std::string weights = folder + "/" + weights_file;
  if (!std::filesystem::exists(weights)) {
    if (std::filesystem::exists(folder + "/checkpoints")) {
      reel::fail(fmt::format(
          "the run in {} has not finished; give its `translate train` command --resume", folder));
    }
    reel::fail(fmt::format("there is no {}: give --model the folder that `translate train` wrote",
                           weights));
  }
  const reel::NamedTensors tensors = reel::load(weights);
  const Recipe recipe = load_recipe(weights);
  const reel::Tokenizer tokenizer = reel::Tokenizer::load(folder + "/" + tokenizer_file);
  if (!could_fit(recipe, tokenizer.size(), tensors)) {
    reel::fail(
        fmt::format("the tensors in {} do not fit its recipe, or {}", weights, tokenizer_file));
  }
  Translator translator(recipe, tokenizer);
  assign(translator.network.state(), tensors);
  return translator;
}

}  // namespace example
