#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cpu/paths.hpp"
#include "reel/reel.hpp"

namespace reel::test {

using detail::Path;
using Tensors = std::vector<Tensor>;

/// How to draw one of a sample's inputs. A bare shape means normal values.
struct Input {
  enum class Values { normal, positive, probabilities, ids, mask };

  Input(std::initializer_list<Dim> sizes) : shape(sizes) {}
  Input(const Shape& shape, Values values = Values::normal, Dim limit = 0)
      : shape(shape), values(values), limit(limit) {}

  Shape shape;
  Values values = Values::normal;
  Dim limit = 0;
};

inline Input scalar() { return Input(Shape{}); }
inline Input positive(const Shape& shape) { return {shape, Input::Values::positive}; }
inline Input probabilities(const Shape& shape) { return {shape, Input::Values::probabilities}; }
inline Input ids(Dim limit, const Shape& shape) { return {shape, Input::Values::ids, limit}; }
inline Input mask(const Shape& shape) { return {shape, Input::Values::mask}; }

/// In an Input's shape: a size of 3, which the test of empty inputs turns into 0.
inline constexpr Dim batch = -3;

/// One call of an op. Every test in samples_test.cpp runs on every sample.
struct Sample {
  std::string call;
  std::function<Tensor(const Tensors&)> op;
  std::vector<Input> inputs;
  /// The fused kernels that it must run, forward or backward.
  std::vector<Path> kernels{};
  bool is_threaded = false;
  bool is_product = false;

  Sample fused(std::vector<Path> paths) &&;
  /// It is large enough to be shared among threads.
  Sample threaded() &&;
  /// It multiplies matrices.
  Sample product() &&;

  /// The call and its inputs' shapes.
  std::string name() const;
  /// The same values for either dtype.
  Tensors draw(DType dtype, Dim batch_size = -batch) const;
};

/// The expression's inputs are x[0], x[1], ...
#define SAMPLE(expression, ...) \
  (Sample{#expression, [=](const Tensors& x) { return expression; }, {__VA_ARGS__}})

using Samples = std::vector<Sample>;

Samples elementwise_samples();
Samples layout_samples();
Samples reduction_samples();
Samples layer_samples();
Samples array_samples();

}  // namespace reel::test
