#pragma once

#include <optional>

#include "reel/nn/engine.hpp"

namespace reel::nn::detail {

/// Turns one continuation's tokens into its text, and hands that on as it becomes certain.
class TextWriter {
 public:
  /// The request has a tokenizer. Throws on a stop string that is empty or is not UTF-8.
  explicit TextWriter(const Request& request);

  /// Returns the text that this token makes certain.
  std::string push(Dim token);
  /// Returns what was held back.
  std::string finish();
  bool has_stopped() const { return has_stopped_; }

 private:
  /// Takes what comes before a stop string, or without one the first `certain` bytes.
  std::string release(std::size_t certain);

  std::vector<std::string> stop_strings_;
  TextStream stream_;
  std::string held_;
  /// A constrained text may start with the space of its first token, which is no part of it.
  bool skips_space_;
  bool has_stopped_ = false;
};

}  // namespace reel::nn::detail
