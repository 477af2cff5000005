#pragma once

#include <fmt/format.h>

#include <string>

namespace example {

/// Text that stays text in XML, which allows no control character, U+FFFE or U+FFFF.
inline std::string xml_text(const std::string& text) {
  std::string result;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&') {
      result += fmt::format("&#{};", int{c});
    } else {
      result += static_cast<unsigned char>(c) < ' ' ? std::string("\uFFFD") : std::string{c};
    }
    if (result.ends_with("\xEF\xBF\xBE") || result.ends_with("\xEF\xBF\xBF"))
      result.back() = '\xBD';
  }
  return result;
}

}  // namespace example
