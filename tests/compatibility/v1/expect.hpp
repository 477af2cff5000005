#pragma once

#include <cmath>
#include <iostream>
#include <reel/reel.hpp>

// The program is in reel's namespace, so that its own names hide any that reel gains. Argument
// lookup would still find an `is_near` or an `expect`, so reel never gains those.
namespace reel::compatibility {

inline int failures = 0;

inline void expect(bool holds, Where where = {}) {
  if (holds) return;
  std::cerr << where.file() << ':' << where.line() << ": this no longer holds\n";
  ++failures;
}

inline bool is_near(const Tensor& got, const Tensor& want, double tolerance = 1e-4) {
  if (!(got.shape() == want.shape())) return false;
  const Tensor gap = abs(cast(got, DType::f64) - cast(want, DType::f64));
  return all(gap <= tolerance).item<bool>();
}

/// The elements in row-major order.
inline void expect(const Tensor& got, const std::vector<double>& want, Where where = {}) {
  expect(is_near(flatten(got), from_values(want)), where);
}

inline void expect_shape(const Tensor& got, const Shape& want, Where where = {}) {
  expect(got.shape() == want, where);
}

template <class Action>
void expect_error(Action action, Where where = {}) {
  try {
    action();
  } catch (const Error& error) {
    return expect(std::string(error.what()).ends_with(error.reason()), where);
  }
  expect(false, where);
}

// Each runs in an empty folder. `files` is that of the stored files.
void use_tensors();
void use_ops();
void use_tape();
void use_layers();
void use_models();
void use_optimizers();
void use_files();
void use_text();
void use_generation();
void use_pretrained(const std::string& files);
void open_stored_files(const std::string& files);
/// How the stored files were made.
void write_stored_files(const std::string& files);

}  // namespace reel::compatibility
