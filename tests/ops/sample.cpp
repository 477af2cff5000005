#include "ops/sample.hpp"

namespace reel::test {
namespace {

/// Floating values are drawn in f32, which f64 holds exactly.
Tensor draw_values(const Input& input, const Shape& shape, Key key) {
  switch (input.values) {
    case Input::Values::normal: return normal(key, shape);
    case Input::Values::positive: return 0.5 + 2 * uniform(key, shape);
    case Input::Values::probabilities: return uniform(key, shape);
    case Input::Values::ids: return randint(key, shape, 0, input.limit);
    case Input::Values::mask: return bernoulli(key, shape, 0.7);
  }
  return {};
}

Shape with_batch(const Shape& shape, Dim batch_size) {
  Shape sizes;
  for (const Dim size : shape) sizes.push_back(size == batch ? batch_size : size);
  return sizes;
}

}  // namespace

Sample Sample::fused(std::vector<Path> paths) && {
  kernels = std::move(paths);
  return *this;
}

Sample Sample::threaded() && {
  is_threaded = true;
  return *this;
}

Sample Sample::product() && {
  is_product = true;
  return *this;
}

std::string Sample::name() const {
  std::string text = call + " on";
  for (const Input& input : inputs) text += " " + to_string(with_batch(input.shape, -batch));
  return text;
}

Tensors Sample::draw(DType dtype, Dim batch_size) const {
  Tensors tensors;
  for (const Input& input : inputs) {
    const Key key = Key(0).fold(call).fold(std::ssize(tensors));
    const Tensor x = draw_values(input, with_batch(input.shape, batch_size), key);
    tensors.push_back(is_floating(x.dtype()) ? cast(x, dtype) : x);
  }
  return tensors;
}

}  // namespace reel::test
