#pragma once

#include <cstdint>
#include <vector>

#include "reel/shape.hpp"

namespace reel::detail {

/// The bytes from `begin` up to `end` of some text.
struct ByteSpan {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

/// The tokens of a text, as a model appends them word by word.
struct Tokens {
  /// The token spells the bytes from `begin` up to `end` of its word.
  void add(Dim id, std::size_t begin, std::size_t end) {
    ids.push_back(id);
    if (!has_spans) return;
    spans.push_back({static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end)});
  }

  std::vector<Dim> ids{};
  bool has_spans = false;
  /// The pipeline turns a word's spans into those of the user's text.
  std::vector<ByteSpan> spans{};
};

}  // namespace reel::detail
