#include <algorithm>
#include <array>

#include "commands.hpp"

namespace example {
namespace {

/// A flag that changes one number of the preset.
struct Knob {
  const char* name;
  std::variant<Dim Recipe::*, double Recipe::*> field;
  const char* help;
  double low = 1;
  double high = 1e6;
};

const std::array<Knob, 16> knobs{{
    {"--merges", &Recipe::merges, "Merges of the tokenizer", 0},
    {"--max-length", &Recipe::max_length, "Skip pairs with more tokens on either side", 2},
    {"--depth", &Recipe::depth, "Layers of the encoder, and of the decoder", 1, 1000},
    {"--dim", &Recipe::dim, "The model's width"},
    {"--ff-dim", &Recipe::ff_dim, "The feed-forward layers' width"},
    {"--heads", &Recipe::heads, "Attention heads"},
    {"--head-dim", &Recipe::head_dim, "The width of a head's queries and keys"},
    {"--value-head-dim", &Recipe::value_head_dim, "The width of a head's values"},
    {"--dropout", &Recipe::dropout, "On the embeddings and each branch's output", 0, 0.99},
    {"--smoothing", &Recipe::smoothing, "Label smoothing", 0, 0.99},
    {"--batch-tokens", &Recipe::batch_tokens, "Tokens in a batch, padding included", 3},
    {"--batches-per-step", &Recipe::batches_per_step, "Batches whose gradients a step adds up"},
    {"--learning-rate", &Recipe::learning_rate, "The rate at the end of the warm-up", 1e-9, 1},
    {"--warmup", &Recipe::warmup, "Steps of warm-up"},
    {"--patience", &Recipe::patience, "Stop after so many epochs without a lower validation loss"},
    {"--average", &Recipe::averaged_epochs, "How many of the last epochs to average"},
}};

}  // namespace

std::vector<Flag> train_flags(TrainFlags& flags) {
  std::vector<Flag> list{
      {"--source", &flags.source, "Sentences, one a line; with no files, it learns to spell dates"},
      {"--target", &flags.target, "Their translations, line by line"},
      {"--val-source", &flags.validation_source, "Other sentences, to validate on"},
      {"--val-target", &flags.validation_target, "Their translations"},
      {.name = "--preset",
       .value = &flags.preset,
       .help = "The model and its recipe; by default tiny, or dates with no files",
       .choices = {"tiny", "base", "big", "dates"}},
      {"--out", &flags.out, "The folder for the model, its losses and its checkpoints"},
      {"--epochs", &flags.epochs, "The most epochs, in place of the preset's steps", 1, 1e6},
      {"--learned-positions", &flags.changes.learned_positions, "In place of sinusoids"}};
  for (const Knob& knob : knobs) {
    std::visit(
        [&](auto field) {
          flags.changes.*field = -1;
          list.push_back({knob.name, &(flags.changes.*field), knob.help, knob.low, knob.high});
        },
        knob.field);
  }
  return with_run_flags(flags.run, with_checkpoint_flags(flags.checkpoints, list));
}

Recipe choose_recipe(const TrainFlags& flags) {
  const char* usual = flags.source.empty() ? "dates" : "tiny";
  Recipe recipe = preset_recipe(flags.preset.empty() ? usual : flags.preset);
  for (const Knob& knob : knobs) {
    std::visit(
        [&](auto field) {
          if (flags.changes.*field >= 0) recipe.*field = flags.changes.*field;
        },
        knob.field);
  }
  recipe.learned_positions = flags.changes.learned_positions;
  // A target also has its start token.
  if (flags.changes.max_length >= recipe.batch_tokens) {
    refuse("--max-length {} needs more --batch-tokens than that, not {}", recipe.max_length,
           recipe.batch_tokens);
  }
  recipe.max_length = std::min(recipe.max_length, recipe.batch_tokens - 1);
  if (flags.run.steps > 0 && flags.epochs > 0) refuse("give --steps or --epochs, not both");
  if (flags.run.steps > 0) recipe.steps = flags.run.steps;
  return recipe;
}

Corpora choose_corpora(const TrainFlags& flags) {
  const Lines files{flags.source, flags.target, flags.validation_source, flags.validation_target};
  const auto missing = std::count(files.begin(), files.end(), "");
  if (missing == 4) return generate_dates(Key(flags.run.seed).fold("dates"));
  if (missing > 0) refuse("give all of --source, --target, --val-source and --val-target, or none");
  return {read_corpus(flags.source, flags.target),
          read_corpus(flags.validation_source, flags.validation_target)};
}

}  // namespace example
