#pragma once

#include <string_view>

#include "reel/error.hpp"

namespace reel::detail {

/// An Error for which the input is not to blame: memory ran out, or the system refused a call.
/// The same call may succeed later, so a file that gave one must not be taken for damaged.
class SystemError : public Error {
 public:
  explicit SystemError(const Error& error) : Error(error) {}
};

/// `fail`, with a SystemError.
[[noreturn]] inline void fail_in_system(std::string_view message) {
  try {
    fail(message);
  } catch (const Error& error) {
    throw SystemError(error);
  }
}

}  // namespace reel::detail
