#pragma once

#include <memory>
#include <string_view>

#include "core/function_ref.hpp"

namespace reel::detail {

constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A regular expression as Hugging Face's engine, Oniguruma, reads it. PCRE2 runs it.
class Pattern {
 public:
  /// Throws on syntax that may not mean the same to both engines.
  explicit Pattern(std::string_view expression);

  /// Gives `sink` each match and each stretch between matches, in order. `text` is UTF-8.
  void split(std::string_view text, FunctionRef<void(std::string_view)> sink) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace reel::detail
