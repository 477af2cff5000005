#include <reel/extend.hpp>

#include "expect.hpp"

namespace reel::compatibility {
namespace {

Tensor own_square(const Tensor& x, Where where = {}) {
  const Frame frame("own_square", where);
  const Tensor y = empty(x.shape(), x.options());
  const std::span<const double> from = read_host<double>(x);
  const std::span<double> to = write_host<double>(y);
  for (std::size_t i = 0; i < from.size(); ++i) to[i] = from[i] * from[i];
  return record(frame, y, Recording{.inputs = {x}, .saved = {x}, .save_output = true},
                [](Backward& b) {
                  if (b.needs(0))
                    b.set(0, reshape(2 * b.output() / b.saved(0) * b.grad(), b.input_shape(0)));
                });
}

template <Element T>
void use_host_memory() {
  const Tensor x = empty({1}, {.dtype = dtype_of<T>()});
  write_host<T>(x)[0] = T{1};
  expect(read_host<T>(x)[0] == T{1});
}

void use_custom_ops() {
  use_host_memory<float>();
  use_host_memory<Dim>();
  use_host_memory<bool>();
  const Tensor x = variable(from_values<double>({1, 2}));
  const auto function = [](const std::vector<Tensor>& in) { return own_square(contiguous(in[0])); };
  expect(gradcheck(function, {x}, GradcheckOptions{.order = 2, .step = 1e-6, .tolerance = 1e-5}) <
         1e-5);

  const Frame frame("both", Where());
  const std::vector<Tensor> both =
      record(frame, {2 * detach(x), 3 * detach(x)}, {.inputs = {x}},
             [](Backward& b) { b.set(0, 2 * b.grad(0) + 3 * b.grad(1)); });
  expect(backward(sum(both[1]), {x})[x], {3, 3});
}

void use_guards(const Tensor& x) {
  {
    const NoGrad no_grad;
    expect(!square(x).requires_grad());
  }
  const NoFusion no_fusion;
  const MixedPrecision mixed;
  const MixedPrecision full(Precision::full);
  const MixedPrecision again(Precision::bf16);
  expect(matmul(x, x), {25});
  const DetectAnomalies detect;
  expect_error([&] { log(-x); });
}

}  // namespace

void use_tape() {
  const Tensor x = variable(from_values<float>({3, 4}));
  const Tensor unused = variable(ones({1}));
  Gradients total;
  Dim finals = 0;
  const Tensor y = square(x);
  const BackwardOptions options{.seed = full({2}, 0.5),
                                .keep_graph = true,
                                .record = false,
                                .allow_unused = true,
                                .into = &total,
                                .on_final = [&](const Tensor&, const Tensor&) { ++finals; }};
  backward(y, {x, unused}, options);
  expect(finals == 1 && total.size() == 1 && total.contains(x) && !total.contains(unused));
  total += backward(sum(y), NamedTensors{{"x", x}});
  total *= 2;
  expect(total[x], {18, 24});
  expect(clip_norm(total, 5), {30});
  expect(norm(total), {5});
  total.set(unused, ones({1}));
  expect(total[unused], {1});

  const Tensor slope = backward(sum(x * x * x), {x}, {.record = true})[x];
  expect(backward(sum(slope), {x})[x], {18, 24});
  expect(backward(sum(checkpoint([x] { return square(x); })), {x})[x], {6, 8});
  expect(backward(mark_skipped(sum(x), {{"unused", unused}}), {x, unused}).size() == 1);
  expect_error([&] { backward(sum(x), {x, unused}); });
  expect(to_graphviz(sum(x), {{"mine", x}}).find("mine") != std::string::npos);
  freeze(x);
  expect(!x.requires_grad());
  unfreeze(x);
  expect(x.requires_grad() && !detach(x).requires_grad());
  use_custom_ops();
  use_guards(x);
}

}  // namespace reel::compatibility
