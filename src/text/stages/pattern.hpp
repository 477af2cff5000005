#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/function_ref.hpp"

namespace reel::detail {

constexpr std::string_view gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What to look for in a text, which must be UTF-8. PCRE2 runs the regular expressions.
class Pattern {
 public:
  /// A regular expression as Hugging Face's engine, Oniguruma, reads it. Throws on syntax that
  /// cannot be given the same meaning.
  explicit Pattern(std::string_view expression);
  /// A regular expression in PCRE2's own syntax.
  static Pattern pcre2(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// Gives `sink` each match and each stretch between matches, in order. Only a match can be empty.
  void scan(std::string_view text,
            FunctionRef<void(std::string_view part, bool is_match)> sink) const;

 private:
  Pattern() = default;

  /// Null for a literal.
  std::shared_ptr<void> code_;
  bool is_jit_compiled_ = false;
  std::string literal_;
};

/// Rewrites one of Oniguruma's expressions in PCRE2's syntax.
std::string from_oniguruma(std::string_view expression);

/// The members of a PCRE2 class for a Unicode script, such as "Han".
std::string script_class(std::string_view name);

/// The members of a PCRE2 class for `is_white_space`. PCRE2's own \s also takes U+180E.
constexpr std::string_view white_space_class = R"(\t\n\x0B\f\r\x{85}\p{Z})";
/// The members of a PCRE2 class for Unicode's \w, less the two joiners.
constexpr std::string_view word_class =
    R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169})"
    R"(\x{1F170}-\x{1F189})";

}  // namespace reel::detail
