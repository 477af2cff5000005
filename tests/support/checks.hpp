#pragma once

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "reel/reel.hpp"
#include "support/catch.hpp"

namespace reel::test {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline const TensorOptions in_f64{.dtype = DType::f64};

inline Tensor f32(const std::vector<float>& values, const Shape& shape = {-1}) {
  return from_values(values, shape);
}
inline Tensor f64(const std::vector<double>& values, const Shape& shape = {-1}) {
  return from_values(values, shape);
}
inline Tensor i64(const std::vector<Dim>& values, const Shape& shape = {-1}) {
  return from_values(values, shape);
}

/// The largest |got - want| / (1 + |want|). Infinite if the shapes differ or one is NaN.
double distance(const Tensor& got, const Tensor& want);

/// Whether shapes, dtypes and every bit agree.
bool same_bits(const Tensor& a, const Tensor& b);

/// The message of the Error that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

/// How a message opens for an op on the caller's line, or `later` lines below it.
std::string at_line(int later = 0, Where where = {});

}  // namespace reel::test

#define CHECK_CLOSE(got, want, tolerance) CHECK(::reel::test::distance(got, want) <= (tolerance))

/// The statement throws an Error whose message holds `text`.
#define CHECK_REFUSED(statement, text)                                              \
  do {                                                                              \
    const std::string message = ::reel::test::error_of([&] { (void)(statement); }); \
    CAPTURE(message, text);                                                         \
    CHECK(message.find(text) != std::string::npos);                                 \
  } while (false)
