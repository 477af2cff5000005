#pragma once

#include "common_flags.hpp"
#include "media_files.hpp"

// What the verbs share for models of speech.
namespace cli {

struct SpeechFlags {
  std::string language{};
  bool translate = false;

  /// How that model's files are read. Throws if a flag is given for a model of anything else.
  reel::train::MediaOptions media_for(const reel::nn::PretrainedInfo& info) const {
    if (info.kind == reel::nn::ModelKind::speech_transformer) {
      return {.open_sound = recording_opener(info.folder),
              .language = language,
              .translate = translate ? std::optional(true) : std::nullopt};
    }
    if (!language.empty() || translate) {
      throw reel::Error("--language and --translate are for a model of speech");
    }
    if (info.kind != reel::nn::ModelKind::image_encoder) return {};
    return {.read_image = image_reader(info.folder)};
  }
};

inline void add_speech_flags(CLI::App& verb, SpeechFlags& flags) {
  add_text(verb, "--language", flags.language,
           "What is spoken, such as de or German; by default it is detected");
  verb.add_flag("--translate", flags.translate, "The text is English, whatever is spoken");
}

}  // namespace cli
