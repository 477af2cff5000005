#pragma once

#include <functional>
#include <string>

#include "reel/nn/speech_model.hpp"
#include "reel/train/tasks.hpp"

// Fine-tuning and scoring on images and on speech. The caller says how a file is read, mostly with
// reel::media. A file that cannot be read is left out, with a warning that names it.
namespace reel::train {

/// Maps a path to an image [channels, height, width]. A media::ImageProcessor is one.
using ImageReader = std::function<Tensor(const std::string& path)>;

/// `data` and `validation` are folders with a subfolder for each class, whose files named .jpg,
/// .jpeg and .png count, at any depth. The model's head is kept if it has all the classes.
FinetuneTaskResult finetune_images(const std::string& model, const std::string& out,
                                   const ImageReader& read, const FinetuneTaskOptions& options,
                                   Where where = {});
/// "accuracy", and the macro "f1".
Evaluation evaluate(const nn::ImageEncoder& model, const std::string& folder,
                    const ImageReader& read, const EvaluateOptions& options = {}, Where where = {});

struct SpeechData {
  /// Such as `[&](const std::string& path) { return processor.open(path); }`.
  std::function<SoundSource(const std::string& path)> open{};
  /// What is spoken. The default is the model's own, or else the one that it detects.
  std::string language{};
  /// Whether the texts are translations into English. The default is the model's own.
  std::optional<bool> translate{};
};

/// `data` and `validation` are tables of sound files and their transcripts. A relative path counts
/// from its table's folder. A recording longer than the model's window is left out of training.
FinetuneTaskResult finetune_speech(const std::string& model, const std::string& out,
                                   const SpeechData& speech, const FinetuneTaskOptions& options,
                                   Where where = {});
/// The word error rate, as "wer".
Evaluation evaluate(const nn::SpeechModel& model, const std::string& table,
                    const SpeechData& speech, const EvaluateOptions& options = {},
                    Where where = {});

}  // namespace reel::train
