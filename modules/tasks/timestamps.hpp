#pragma once

#include "reel/nn/speech_model.hpp"

// Whisper's timestamps: a phrase lies between two, and the next phrase starts with its own.
namespace reel::nn::detail {

/// Keeps timestamps in pairs and in order, and takes one when they are together likelier than any
/// other token.
LogitsProcessor timestamp_rules(const SpeechSettings& settings);

struct WindowPhrases {
  /// They have no text yet, and their times count timestamps from the window's start.
  std::vector<Segment> phrases{};
  /// Where the next window must start, if the last phrase was cut off.
  std::optional<Dim> resume_at{};
};

/// `length` is the window's, in timestamps.
WindowPhrases phrases_of(const std::vector<Dim>& tokens, Dim first_timestamp, double length);

}  // namespace reel::nn::detail
