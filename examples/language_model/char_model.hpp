#pragma once

#include "common/example.hpp"
#include "vocabulary.hpp"

namespace example {

/// All that it takes to build a model again. It is saved in the model's own file.
struct Settings {
  Dim dim = 128;
  Dim depth = 4;
  Dim heads = 4;
  /// The characters that the model sees at once.
  Dim context = 64;
  bool rotary = false;  ///< instead of learned positions
  bool rms_norm = false;
  bool qk_norm = false;
  bool squared_relu = false;  ///< instead of GELU
};

struct CharModel {
  CharModel(const Settings& chosen, Vocabulary characters, Dim seed = 0);

  Settings settings;
  Vocabulary vocabulary;
  nn::LanguageModel network;
};

inline constexpr const char* vocabulary_file = "vocabulary.json";

void save_model(const CharModel& model, const std::string& folder);
CharModel load_model(const std::string& folder);

}  // namespace example
