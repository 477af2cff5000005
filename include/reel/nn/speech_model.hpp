#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reel/nn/pretrained.hpp"
#include "reel/sound_source.hpp"
#include "reel/text/tokenizer.hpp"

namespace reel::nn {

/// The tokens that tell Whisper what to do, from its generation_config.json.
struct SpeechSettings {
  Dim start_token = 0;
  Dim end_token = 0;
  /// Timestamps follow this token: the first stands for 0 s, and each next for two frames more.
  Dim no_timestamps = 0;
  /// By their codes, such as "de". A model of English alone has none of these, nor tasks.
  std::map<std::string, Dim> languages{};
  std::map<std::string, Dim> tasks{};
  /// The folder's own choices. With no language, each recording's is detected.
  std::string language{};
  bool translate = false;
  /// The highest that a window's first timestamp may be, counted from the first.
  std::optional<Dim> latest_start{};
};

/// A pretrained SpeechTransformer with its tokenizer, for `transcribe`.
class SpeechModel {
 public:
  /// With its own tokenizer, or with this one. Throws if it is no model of speech.
  explicit SpeechModel(Pretrained pretrained, Where where = {});
  SpeechModel(Pretrained pretrained, const Tokenizer& tokenizer, Where where = {});

  /// The code of a language that is given by code or by English name, in any case. Throws, listing
  /// them, if the model lacks it.
  std::string language_code(const std::string& language, Where where = {}) const;
  /// The decoder's first tokens, which a transcript follows.
  std::vector<Dim> prompt(const std::string& language, bool translate, bool timestamps,
                          Where where = {}) const;
  /// The likeliest language of a window that the network has encoded as [1, frames / 2, dim].
  std::string detect_language(const Tensor& encoded, Where where = {}) const;

  /// Makes these the folder's own choices, in what `pretrained()` saves too. With no language,
  /// it is detected.
  void set_defaults(const std::string& language, bool translate, Where where = {});

  // Each of these lives only as long as this object.
  SpeechTransformer& network() REEL_LIFETIMEBOUND { return pretrained_.model<SpeechTransformer>(); }
  const SpeechTransformer& network() const REEL_LIFETIMEBOUND {
    return pretrained_.model<SpeechTransformer>();
  }
  Pretrained& pretrained() REEL_LIFETIMEBOUND { return pretrained_; }
  const Pretrained& pretrained() const REEL_LIFETIMEBOUND { return pretrained_; }
  const Tokenizer& tokenizer() const REEL_LIFETIMEBOUND { return tokenizer_; }
  const SpeechSettings& settings() const REEL_LIFETIMEBOUND { return settings_; }

 private:
  void read_settings(Where where);

  Pretrained pretrained_;
  Tokenizer tokenizer_;
  SpeechSettings settings_;
};

/// A stretch of a recording, and what is said in it.
struct Segment {
  /// In seconds.
  double start = 0;
  double end = 0;
  /// As the model spells it, which is mostly with a space first.
  std::string text{};
  /// Its timestamps are among them.
  std::vector<Dim> tokens{};
};

struct TranscribeOptions {
  /// A code or an English name. The default is the folder's, or else what the first window is in.
  std::string language{};
  /// Write English, whatever is spoken. The default is the folder's.
  std::optional<bool> translate{};
  /// Part the text into timed phrases. A recording longer than a window always is.
  bool timestamps = false;
  /// For each window. The default is the folder's `generate_options()`. Its `cancel` ends the
  /// whole.
  std::optional<GenerateOptions> generate{};
  Key key{0};
  /// Gets each segment as soon as it is known.
  std::function<void(const Segment&)> on_segment{};
};

struct Transcript {
  std::string language{};
  /// The segments' texts together, without spaces at the ends.
  std::string text{};
  std::vector<Segment> segments{};
  /// The length of what was read.
  double seconds = 0;
};

/// What is said in a recording of any length. Each window starts where the last one's whole
/// phrases ended, and only one is in memory.
Transcript transcribe(const SpeechModel& model, const SoundSource& recording,
                      const TranscribeOptions& options = {}, Where where = {});

/// The segment as subtitle `number` of an SRT file, from 1. What a player would take for markup
/// stays text, by a word joiner (U+2060) within it.
std::string to_srt(const Segment& segment, Dim number);

}  // namespace reel::nn
