#include <fmt/format.h>

#include <iostream>

#include "reel/train/tasks.hpp"
#include "text_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct EvaluateFlags {
  TextFlags text{};
  std::string task{};
  bool json = false;
};

/// A cross-encoder gives a pair's similarity itself. Any other model's is that of the embeddings.
reel::nn::Task task_of_similarity(const ModelSource& source) {
  const auto encoder = reel::nn::Pretrained::inspect(source.path, source.options).encoder;
  const bool is_cross =
      encoder && encoder->head.task == reel::nn::Task::classify && encoder->head.labels.size() == 1;
  return is_cross ? reel::nn::Task::classify : reel::nn::Task::embed;
}

void run_evaluate(const EvaluateFlags& flags, const Frontend& frontend) {
  const ModelSource source = locate(flags.text.model, frontend);
  const auto model = open_text_model(
      source, flags.task == "similarity" ? task_of_similarity(source) : task_named(flags.task));
  const auto [examples, scores] = reel::train::evaluate(
      model, flags.text.file, {flags.text.columns, flags.text.input, &std::cerr});
  program::JsonFields fields{{"examples", examples}};
  fmt::print("{:<13}{}\n", "examples", examples);
  for (const auto& [name, value] : scores) {
    fmt::print("{:<13}{:.4f}\n", name, value);
    fields.emplace_back(name, value);
  }
  if (flags.json) program::print_json(fields);
}

}  // namespace

void define_evaluate(CLI::App& verb, const Frontend& frontend) {
  const auto flags = std::make_shared<EvaluateFlags>();
  verb.add_option("--task", flags->task, "What the model is to do")
      ->check(CLI::IsMember({"classify", "similarity", "tag", "answer", "mask"}))
      ->required();
  add_text_model_flags(verb, flags->text, true);
  add_text(verb, "--data", flags->text.file, "A table, a CoNLL file or SQuAD's JSON")->required();
  add_text(verb, "--prefix", flags->text.input.prefix, "What to put before each text");
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_evaluate(*flags, frontend); });
}

}  // namespace cli
