#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>  // Slow to compile, and needed only from this version.
#endif

#include <string>
#include <type_traits>

#include "reel/device.hpp"
#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel::detail {

template <class T>
auto shown(const T& value) {
  if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, DType> || std::is_same_v<T, Device>) {
    return to_string(value);
  } else {
    return value;
  }
}

template <class... Args>
using Message = fmt::format_string<decltype(shown(std::declval<const Args&>()))...>;

/// `fail`, with a formatted message.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(Message<Args...> message, const Args&... args) {
  fail(fmt::format(message, shown(args)...));
}

template <class... Args>
void require(bool condition, Message<Args...> message, const Args&... args) {
  if (!condition) refuse<Args...>(message, args...);
}

inline void require_probability(const char* name, double p) {
  require(p >= 0 && p <= 1, "{} must be in [0, 1], not {}", name, p);
}

[[noreturn]] void refuse_storage_only(DType dtype);

}  // namespace reel::detail
