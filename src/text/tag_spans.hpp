#pragma once

#include <string>
#include <vector>

#include "reel/shape.hpp"

namespace reel::detail {

/// The words from `first` to `last`, both included.
struct TagSpan {
  std::string type;
  Dim first;
  Dim last;

  friend bool operator==(const TagSpan&, const TagSpan&) = default;
};

/// The entities of a sentence, as `entity_f1` finds them.
std::vector<TagSpan> spans_of_tags(const std::vector<std::string>& tags);

}  // namespace reel::detail
