#pragma once

#include "common/example.hpp"
#include "vocabulary.hpp"

namespace example {

/// A text as i64 ids: its first 90%, and the rest.
struct Corpus {
  std::string name;
  Vocabulary vocabulary;
  Tensor training;
  Tensor validation;
  /// Of the whole text.
  std::string fingerprint;
};

/// Reads a text file, or reel's own docs and headers if `path` is empty.
/// Throws unless each part holds more than `context` characters.
Corpus read_corpus(const std::string& path, Dim context);

}  // namespace example
