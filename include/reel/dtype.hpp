#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace reel {

/// bf16 is for storage: it can be cast, viewed, joined, indexed, saved and loaded, and has no
/// gradient. Of the ops that compute, `linear` and those built on it, `embedding` and the norms
/// take it, as the weights for f32 activations.
enum class DType : std::uint8_t { f32, f64, i64, boolean, bf16 };

constexpr bool is_floating(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f64 || dtype == DType::bf16;
}

/// The bytes in one element.
constexpr std::int64_t size_of(DType dtype) {
  if (dtype == DType::boolean) return 1;
  if (dtype == DType::bf16) return 2;
  return dtype == DType::f32 ? 4 : 8;
}

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> ||
    std::is_same_v<T, std::int64_t> || std::is_same_v<T, bool>;

template <Element T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::f32;
  if (std::is_same_v<T, double>) return DType::f64;
  return std::is_same_v<T, bool> ? DType::boolean : DType::i64;
}

/// A C++ number on its way into a tensor. Integers that an i64 holds stay exact.
class Scalar {
 public:
  template <class T>
  requires std::is_arithmetic_v<T>
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)), is_integer_(std::is_integral_v<T>) {
    if constexpr (std::is_integral_v<T>) integer_ = static_cast<std::int64_t>(value);
    if (std::is_unsigned_v<T> && integer_ < 0) is_integer_ = false;
  }

  template <Element T>
  constexpr T as() const {
    return is_integer_ ? static_cast<T>(integer_) : static_cast<T>(real_);
  }

  /// Whether `dtype` can hold the value. A floating dtype holds any, by rounding.
  bool fits(DType dtype) const;

 private:
  double real_;
  std::int64_t integer_ = 0;
  bool is_integer_;
};

std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace reel
