#pragma once

#include "common_flags.hpp"
#include "media_files.hpp"

// What the verbs share for models of speech.
namespace cli {

struct SpeechFlags {
  std::string language{};
  bool translate = false;

  /// For the model in `folder`.
  reel::train::SpeechData data_for(const std::string& folder) const {
    return {recording_opener(folder), language, translate ? std::optional(true) : std::nullopt};
  }
  /// Throws if one is given for another kind of model.
  void require_suit(const reel::nn::PretrainedInfo& info) const {
    if (info.speech_transformer || (language.empty() && !translate)) return;
    throw reel::Error("--language and --translate are for a model of speech");
  }
};

inline void add_speech_flags(CLI::App& verb, SpeechFlags& flags) {
  add_text(verb, "--language", flags.language,
           "What is spoken, such as de or German; by default it is detected");
  verb.add_flag("--translate", flags.translate, "The text is English, whatever is spoken");
}

}  // namespace cli
