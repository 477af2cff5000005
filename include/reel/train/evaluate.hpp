#pragma once

#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>

#include "reel/nn/image_encoder.hpp"
#include "reel/nn/speech_model.hpp"
#include "reel/nn/text_model.hpp"
#include "reel/sound_source.hpp"
#include "reel/train/datasets.hpp"

// Scoring a model on labelled data, which depends on the model's task:
//
//   classify  a table of texts or pairs, each with a label, several labels or numbers
//   tag       what `read_tagged` takes
//   embed     a table of pairs, perhaps with a score or a negative; or of texts with labels
//   mask      a text on each line, or a table of texts
//   answer    what `read_questions` takes; this task is scored, but not trained
//   images    a folder with a subfolder for each class, whose files named .jpg, .jpeg and .png
//             count, at any depth
//   speech    a table of sound files and their transcripts; a relative path counts from its folder
namespace reel::train {

/// By name, such as "accuracy", "f1" or "spearman".
using Scores = std::map<std::string, double>;

/// How a model of images or speech gets its files, mostly from reel::media. A file that cannot be
/// read is left out, with a warning that names it.
struct MediaOptions {
  /// Gives an image [channels, height, width]. A media::ImageProcessor is such a function.
  std::function<Tensor(const std::string& path)> read_image{};
  /// Such as `[&](const std::string& path) { return processor.open(path); }`.
  std::function<SoundSource(const std::string& path)> open_sound{};
  /// What is spoken. The default is the model's own, or else the one that it detects.
  std::string language{};
  /// Whether the transcripts are translations into English. The default is the model's own.
  std::optional<bool> translate{};
};

struct EvaluateOptions {
  TextColumns columns{};
  /// It may have no pairs, as the file gives those.
  nn::InputOptions input{};
  MediaOptions media{};
  /// Such as &std::cerr. It is told of texts that were cut and labels that the model lacks.
  std::ostream* warnings = nullptr;
};

struct Evaluation {
  Dim examples = 0;
  Scores scores{};
};

/// Scores a model at the task of its head. A label that it lacks counts as a wrong answer.
Evaluation evaluate(const nn::TextModel& model, const std::string& data,
                    const EvaluateOptions& options = {}, Where where = {});
/// "accuracy", and the macro "f1".
Evaluation evaluate(const nn::ImageEncoder& model, const std::string& data,
                    const EvaluateOptions& options, Where where = {});
/// The word error rate, as "wer".
Evaluation evaluate(const nn::SpeechModel& model, const std::string& data,
                    const EvaluateOptions& options, Where where = {});

}  // namespace reel::train
