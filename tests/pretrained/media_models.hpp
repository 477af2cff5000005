#pragma once

#include <filesystem>

#include "reel/reel.hpp"

namespace reel::test {

/// Copies one of the tiny models of write_media_models.py.
inline void write_tiny_model(const std::string& name, const std::string& folder) {
  std::filesystem::create_directories(folder);
  std::filesystem::copy(
      REEL_SOURCE_DIR "/tests/reference/pretrained/" + name, folder,
      std::filesystem::copy_options::overwrite_existing | std::filesystem::copy_options::recursive);
}

/// Its window is one second, and its text is bytes.
inline void write_tiny_whisper(const std::string& folder) {
  write_tiny_model("whisper", folder);
  Tokenizer::train({"x"}, {.merges = 0}).save_pretrained(folder);
}

}  // namespace reel::test
