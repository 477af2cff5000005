#include <fmt/format.h>

#include <iostream>

#include "images.hpp"
#include "speech_flags.hpp"
#include "verbs.hpp"

namespace cli {
namespace {

struct EvaluateFlags {
  TextFlags text{};
  std::string task{};
  SpeechFlags speech{};
  bool json = false;
};

/// A cross-encoder gives a pair's similarity itself. Any other model's is that of the embeddings.
reel::nn::Task task_of_similarity(const ModelSource& source) {
  const auto head = reel::nn::Pretrained::inspect(source.path, source.options).head;
  const bool is_cross = head && head->task == reel::nn::Task::classify && head->labels.size() == 1;
  return is_cross ? reel::nn::Task::classify : reel::nn::Task::embed;
}

reel::train::Evaluation evaluation_of(const EvaluateFlags& flags, const ModelSource& source) {
  const reel::nn::PretrainedInfo info = reel::nn::Pretrained::inspect(source.path, source.options);
  if (flags.task == "transcribe") require_kind(info, reel::nn::ModelKind::speech_transformer);
  const std::string& data = flags.text.file;
  const reel::train::EvaluateOptions options{flags.text.columns, flags.text.input,
                                             flags.speech.media_for(info), &std::cerr};
  if (flags.task == "transcribe") {
    const reel::nn::SpeechModel model(reel::nn::Pretrained::load(source.path, source.options));
    return reel::train::evaluate(model, data, options);
  }
  if (flags.task == "classify" && takes_images(source, flags.text)) {
    const auto pretrained = open_image_model(source, reel::nn::Task::classify);
    return reel::train::evaluate(pretrained.model<reel::nn::ImageEncoder>(), data, options);
  }
  const auto model = open_text_model(
      source, flags.task == "similarity" ? task_of_similarity(source) : task_named(flags.task));
  return reel::train::evaluate(model, data, options);
}

void run_evaluate(const EvaluateFlags& flags, const Frontend& frontend) {
  const auto [examples, scores] = evaluation_of(flags, locate(flags.text.model, frontend));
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
      ->check(CLI::IsMember({"classify", "similarity", "tag", "answer", "mask", "transcribe"}))
      ->required();
  add_text_model_flags(verb, flags->text, Columns::labels);
  add_text(verb, "--data", flags->text.file,
           "A table, a CoNLL file, SQuAD's JSON or a folder of images")
      ->required();
  add_speech_flags(verb, flags->speech);
  add_text(verb, "--prefix", flags->text.input.prefix, "What to put before each text");
  add_json_flag(verb, flags->json);
  program::set_action(verb, [flags, &frontend] { run_evaluate(*flags, frontend); });
}

}  // namespace cli
