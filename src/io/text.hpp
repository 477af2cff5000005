#pragma once

#include <limits>
#include <string>
#include <string_view>

namespace reel::detail {

struct TextLimits {
  std::size_t bytes = std::numeric_limits<std::size_t>::max();
  std::size_t line_bytes = std::numeric_limits<std::size_t>::max();
};

/// `read_text`, which stops reading as soon as it passes a limit.
std::string read_limited_text(const std::string& path, TextLimits limits);

/// `before` is the file's text up to the fault.
[[noreturn]] void refuse_text(const std::string& path, std::string_view before,
                              std::string_view fault);

}  // namespace reel::detail
