// Trains the encoder-decoder of "Attention Is All You Need" on parallel sentences, and translates
// with it. The training loop is in train.cpp.
#include <algorithm>
#include <array>

#include "commands.hpp"
#include "common/run_flags.hpp"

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

/// The numbers that replace the preset's go to `changes`.
void add_train_flags(CLI::App& command, TrainFlags& flags, Recipe& changes) {
  command
      .add_option("--source", flags.source,
                  "Sentences, one a line; with no files, it learns to spell dates")
      ->check(not_empty());
  command.add_option("--target", flags.target, "Their translations, line by line")
      ->check(not_empty());
  command.add_option("--val-source", flags.validation_source, "Other sentences, to validate on")
      ->check(not_empty());
  command.add_option("--val-target", flags.validation_target, "Their translations")
      ->check(not_empty());
  command
      .add_option("--preset", flags.preset,
                  "The model and its recipe; by default tiny, or dates with no files")
      ->check(CLI::IsMember({"tiny", "base", "big", "dates"}));
  command.add_option("--epochs", flags.epochs, "The most epochs, in place of the preset's steps")
      ->transform(whole_number(1, 1e6));
  command.add_flag("--learned-positions", changes.learned_positions, "In place of sinusoids");
  for (const Knob& knob : knobs) {
    const auto add = [&](auto field) {
      return command.add_option(knob.name, changes.*field, knob.help);
    };
    const bool is_whole = std::holds_alternative<Dim Recipe::*>(knob.field);
    std::visit(add, knob.field)
        ->transform(is_whole ? whole_number(knob.low, knob.high) : number(knob.low, knob.high));
  }
  add_run_flags(command, flags.run);
}

/// The preset, with the changes that the flags ask for.
Recipe choose_recipe(const CLI::App& command, const TrainFlags& flags, const Recipe& changes) {
  const char* usual = flags.source.empty() ? "dates" : "tiny";
  Recipe recipe = preset_recipe(flags.preset.empty() ? usual : flags.preset);
  for (const Knob& knob : knobs) {
    if (command.count(knob.name) == 0) continue;
    std::visit([&](auto field) { recipe.*field = changes.*field; }, knob.field);
  }
  recipe.learned_positions = changes.learned_positions;
  // A target also has its start token.
  if (command.count("--max-length") > 0 && recipe.max_length >= recipe.batch_tokens) {
    reel::fail(fmt::format("--max-length {} needs more --batch-tokens than that, not {}",
                           recipe.max_length, recipe.batch_tokens));
  }
  recipe.max_length = std::min(recipe.max_length, recipe.batch_tokens - 1);
  if (flags.run.steps > 0 && flags.epochs > 0) reel::fail("give --steps or --epochs, not both");
  if (flags.run.steps > 0) recipe.steps = flags.run.steps;
  return recipe;
}

void add_translating_flags(CLI::App& command, RunCommandFlags& flags) {
  command.add_option("--model", flags.model, "The folder that train wrote")
      ->required()
      ->check(not_empty());
  command
      .add_option("--beam", flags.beam, "Hypotheses kept at each step; by default, the preset's")
      ->transform(whole_number(1, widest_beam));
  command
      .add_option("--alpha", flags.alpha,
                  "Higher favours longer translations; by default, the preset's")
      ->transform(number(0, 10));
  command
      .add_option("--attention", flags.attention, "Draw a line's cross-attention in this SVG file")
      ->check(not_empty());
  command
      .add_option("--attention-line", flags.attention_line,
                  "The line to draw; by default 1, the first")
      ->transform(whole_number(1));
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  using namespace example;
  CLI::App app("A Transformer that translates. With no command, it learns to spell dates.",
               "translate");

  TrainFlags training;
  Recipe changes;
  CLI::App& fit = *app.add_subcommand("train", "Train a tokenizer and a model, and save them");
  add_train_flags(fit, training, changes);
  program::set_action(fit, [&] { train_command(choose_recipe(fit, training, changes), training); });

  RunCommandFlags running;
  CLI::App& run = *app.add_subcommand("run", "Translate standard input, a line for each line");
  add_translating_flags(run, running);
  program::set_action(run, [&] { run_command(running); });

  std::string reference;
  CLI::App& score = *app.add_subcommand("score", "Print the BLEU of standard input");
  score.add_option("--reference", reference, "The right translations")
      ->required()
      ->check(not_empty());
  program::set_action(score, [&] { score_command(reference); });

  std::string usual = "train";
  std::array usual_arguments{argv[0], usual.data()};
  return argc > 1 ? program::run(app, argc, argv) : program::run(app, 2, usual_arguments.data());
}
