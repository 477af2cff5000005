#pragma once

#include "common/example.hpp"

namespace example {

struct LabelledText {
  std::string label{};
  std::string text{};
  /// In its file, if it came from one.
  Dim line = 0;
};

/// Reads lines of label<TAB>text. Passes over blank lines and a header, which is a first line
/// whose label no other line has. Also reads a CSV, TSV or JSON Lines table with the
/// columns "label" and "text". Throws, naming the line, on any other form.
std::vector<LabelledText> read_labelled(const std::string& path);

/// Different sentences in which a cat does something to a dog or a dog to a cat, labelled by which
/// one does it. Swapping the two words flips the label and gives an equally likely sentence with
/// the same word counts, so counts can do no better than chance.
std::vector<LabelledText> generate_sentences(Key key, Dim count);

}  // namespace example
