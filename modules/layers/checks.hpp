#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>  // Slow to compile, and needed only from this version.
#endif

#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>

#include "reel/tensor.hpp"

namespace reel::nn::detail {

template <class T>
auto printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else {
    return to_string(value);
  }
}

/// Fails with a formatted message, in which shapes, dtypes and devices may stand.
template <class... Args>
void require(bool condition, std::string_view message, const Args&... args) {
  if (!condition) fail(fmt::format(fmt::runtime(message), printable(args)...));
}

using NamedSizes = std::initializer_list<std::pair<const char*, Dim>>;

inline void require_positive(NamedSizes sizes) {
  for (const auto& [name, size] : sizes) {
    require(size > 0, "{} must be positive, not {}", name, size);
  }
}

inline void require_not_negative(NamedSizes sizes) {
  for (const auto& [name, size] : sizes) {
    require(size >= 0, "{} must not be negative, but is {}", name, size);
  }
}

inline void require_probability(const char* name, double p) {
  require(p >= 0 && p <= 1, "{} must be in [0, 1], not {}", name, p);
}

/// An optional size, for which 0 stands for its default.
inline Dim size_or(const char* name, Dim size, Dim fallback) {
  require_not_negative({{name, size}});
  return size > 0 ? size : fallback;
}

/// a * b, or an error if that overflows.
inline Dim product(Dim a, Dim b) { return Shape{a, b}.numel(); }

}  // namespace reel::nn::detail
