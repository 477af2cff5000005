#pragma once

#include <cmath>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "core/require.hpp"
#include "reel/tensor.hpp"

// The checks of options and inputs that layers and models share.
namespace reel::nn::detail {

using reel::detail::refuse;
using reel::detail::require;
using reel::detail::require_probability;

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

inline void require_at_least_zero(const char* name, double value) {
  require(std::isfinite(value) && value >= 0, "{} must be at least 0, not {}", name, value);
}

/// If x is given, it must have the dtype and one of `shapes`.
void check_optional(const char* name, const Tensor& x, DType dtype,
                    std::initializer_list<Shape> shapes);

/// The lengths of the sequences that `boundaries` part `tokens` into. Throws if they do not.
std::vector<Dim> lengths_between(const Tensor& boundaries, Dim tokens);

/// Resolves an optional size, for which 0 stands for its default.
inline Dim size_or(const char* name, Dim size, Dim fallback) {
  require_not_negative({{name, size}});
  return size > 0 ? size : fallback;
}

/// Returns a * b, or throws if that overflows.
inline Dim product(Dim a, Dim b) { return Shape{a, b}.numel(); }

}  // namespace reel::nn::detail
