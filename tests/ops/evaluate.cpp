#include "ops/evaluate.hpp"

#include <cmath>

#include "support/checks.hpp"

namespace reel::test {
namespace {

Scalar poison(DType dtype) {
  if (is_floating(dtype)) return std::nan("");
  return dtype == DType::i64 ? -(Dim{1} << 40) : 1;
}

Tensor with_gaps(const Tensor& x, Dim step) {
  Shape shape = x.shape();
  shape[-1] = step * shape[-1] + 3;
  Tensor window = slice(full(shape, poison(x.dtype()), x.options()), -1, 1, -2, step);
  assign(window, x);
  return window;
}

Tensor repeated(const Tensor& x, Dim axis) { return expand(slice(x, axis, 0, 1), x.shape()); }

Tensors evaluate_with(const Sample& sample, const Tensors& inputs,
                      const std::function<Tensor(const Tensor&)>& arrange_seed) {
  Tensors arguments;
  Tensors variables;
  for (const Tensor& x : inputs) {
    arguments.push_back(is_floating(x.dtype()) ? variable(x) : x);
    if (is_floating(x.dtype())) variables.push_back(arguments.back());
  }
  const Tensor y = sample.op(arguments);
  Tensors results{detach(y)};
  if (!y.requires_grad()) return results;
  const Tensor seed =
      arrange_seed(cast(normal(Key(1), y.shape(), {.device = y.device()}), y.dtype()));
  const Gradients gradients = backward(y, variables, {.seed = seed});
  for (const Tensor& x : variables) results.push_back(gradients[x]);
  return results;
}

}  // namespace

Tensor lay_out(const Tensor& x, Layout layout) {
  if (x.rank() == 0) return x;
  switch (layout) {
    case Layout::contiguous: return clone(x);
    case Layout::spaced_elements: return with_gaps(x, 2);
    case Layout::spaced_rows: return with_gaps(x, 1);
    case Layout::transposed: {
      const Dim other = x.rank() > 1 ? -2 : -1;
      return transpose(clone(transpose(x, other, -1)), other, -1);
    }
    case Layout::flipped: {
      const Axes axes = x.rank() > 1 ? Axes{0, -1} : Axes{0};
      return flip(clone(flip(x, axes)), axes);
    }
    case Layout::expanded_first: return repeated(x, 0);
    case Layout::expanded_last: return repeated(x, -1);
  }
  return {};
}

Tensors evaluate(const Sample& sample, const Tensors& inputs, Layout seed) {
  return evaluate_with(sample, inputs, [&](const Tensor& x) { return lay_out(x, seed); });
}

Tensors expected_of(const Sample& sample, const Tensors& inputs, Layout seed) {
  const NoFusion composed;
  Tensors copies;
  for (const Tensor& x : inputs) {
    copies.push_back(clone(is_floating(x.dtype()) ? cast(x, DType::f64) : x));
  }
  return evaluate_with(sample, copies, [&](const Tensor& x) { return clone(lay_out(x, seed)); });
}

void check_agreement(const Tensors& got, const Tensors& want, DType dtype) {
  REQUIRE(got.size() == want.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    INFO(dtype << ", " << (i == 0 ? "the result" : "gradient " + std::to_string(i - 1)));
    if (!is_floating(want[i].dtype())) {
      CHECK(same_bits(got[i], want[i]));
      continue;
    }
    // A sum's rounding error follows the size of its terms, not its own.
    const double rms = want[i].numel() == 0 ? 0 : std::sqrt(mean(square(want[i])).item<double>());
    const double scale = std::max(rms, 1.0);
    CHECK(got[i].dtype() == dtype);
    CHECK_CLOSE(got[i] / scale, want[i] / scale, dtype == DType::f64 ? 1e-11 : 5e-5);
  }
}

void poison_memory_like(const Tensor& x) {
  Tensors blocks(4);
  for (Tensor& block : blocks) block = full_like(x, poison(x.dtype()));
}

}  // namespace reel::test
