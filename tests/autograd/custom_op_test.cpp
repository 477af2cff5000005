#include <algorithm>
#include <cmath>

#include "reel/extend.hpp"
#include "support/checks.hpp"

namespace reel::test {
namespace {

using Tensors = std::vector<Tensor>;

/// x^3 from a loop over host memory. Its rule is right when `factor` is 3.
Tensor cube(const Tensor& x, double factor = 3, Where where = {}) {
  const Frame frame("cube", where);
  const Tensor y = empty(x.shape(), x.options());
  std::ranges::transform(read_host<double>(x), write_host<double>(y).begin(),
                         [](double value) { return value * value * value; });
  return record(frame, y, {.inputs = {x}, .saved = {x}},
                [factor](Backward& b) { b.set(0, b.grad() * factor * square(b.saved(0))); });
}

/// sin x, cos x, and the i64 place of the largest x.
Tensors sin_cos_argmax(const Tensor& x) {
  const Frame frame("sin_cos_argmax", {});
  const Tensor values = detach(x);
  return record(frame, Tensors{sin(values), cos(values), argmax(values)},
                {.inputs = {x}, .save_output = true},
                [](Backward& b) { b.set(0, b.grad(0) * b.output(1) - b.grad(1) * b.output(0)); });
}

/// x itself, with any rule.
template <class Rule>
Tensor with_rule(const Tensor& x, const Rule& rule) {
  const Frame frame("custom", {});
  return record(frame, x, {.inputs = {x}, .saved = {x}}, rule);
}

struct Input {
  const Tensor x = variable(f64({0.5, -2}));
};

TEST_CASE_METHOD(Input, "a custom op whose rule is written in ops has derivatives of any order") {
  CHECK_CLOSE(cube(x), f64({0.125, -8}), 0);
  CHECK_CLOSE(backward(sum(cube(x)), {x})[x], f64({0.75, 12}), 0);
  CHECK(gradcheck([](const Tensors& in) { return cube(in[0]); }, {x}, {.order = 3}) < 1e-6);
  CHECK_FALSE(cube(detach(x)).requires_grad());
}

TEST_CASE_METHOD(Input, "an op that returns its input leaves the input's place on the tape alone") {
  const Tensor reversed = with_rule(x, [](Backward& b) { b.set(0, -b.grad()); });
  CHECK_CLOSE(backward(sum(reversed + 3 * x), {x})[x], f64({2, 2}), 0);
}

TEST_CASE_METHOD(Input, "an op may have several outputs, of which some go unused") {
  const Tensors y = sin_cos_argmax(x);
  CHECK_FALSE(y[2].requires_grad());
  const Gradients g = backward(sum(y[1]), {x, y[0]});
  CHECK_CLOSE(g[x], -sin(x), 1e-15);
  CHECK_CLOSE(g[y[0]], f64({0, 0}), 0);
  const auto both = [](const Tensors& in) {
    const Tensors out = sin_cos_argmax(in[0]);
    return out[0] * exp(out[1]);
  };
  CHECK(gradcheck(both, {x}, {.order = 3}) < 1e-6);
}

TEST_CASE_METHOD(Input, "a rule learns which inputs are needed, and their broadcasting is undone") {
  const Tensor row = variable(zeros({3, 1}, in_f64));
  std::vector<bool> needs;
  const Frame frame("custom", {});
  const Tensor y =
      record(frame, detach(x + row), {.inputs = {x, Tensor(), row}}, [&needs](Backward& b) {
        needs = {b.needs(0), b.needs(1), b.needs(2)};
        for (const Dim input : {0, 1, 2}) b.set(input, b.grad());
      });
  CHECK_CLOSE(backward(sum(y), {row})[row], full({3, 1}, 2), 0);
  CHECK(needs == std::vector{false, false, true});
}

TEST_CASE_METHOD(Input, "a faulty rule is refused with its op's name") {
  const auto run = [&](const auto& rule) { return backward(sum(with_rule(x, rule)), {x}); };
  const auto silent = [](Backward&) {};
  const auto misshapen = [](Backward& b) { b.set(0, sum(b.grad())); };
  const auto narrowed = [](Backward& b) { b.set(0, cast(b.grad(), DType::f32)); };
  const auto unsaved = [](Backward& b) { b.set(0, b.output()); };
  CHECK_REFUSED(run(silent), "backward of custom: the rule gave input 0 no gradient");
  CHECK_REFUSED(run(misshapen), "backward of custom: input 0 is [2], but its gradient is []");
  CHECK_REFUSED(run(narrowed), "its gradient is f32");
  CHECK_REFUSED(run(unsaved), "asks for saved output 0");
}

TEST_CASE_METHOD(Input, "a rule that reads host memory refuses a second derivative") {
  const Tensor y =
      sum(with_rule(x, [](Backward& b) { b.set(0, b.grad() * read_host<double>(b.saved(0))[0]); }));
  CHECK_REFUSED(backward(y, {x}, {.record = true}), "reads host memory");
  CHECK_CLOSE(backward(y, {x})[x], f64({0.5, 0.5}), 0);
}

TEST_CASE_METHOD(Input, "host memory is given only for a contiguous tensor of the right dtype") {
  CHECK_REFUSED(read_host<float>(x), "must be f32");
  CHECK_REFUSED(write_host<double>(flip(x, 0)), "call contiguous");
}

TEST_CASE_METHOD(Input, "gradcheck names the input and element at which a rule is wrong") {
  const auto wrong = [](const Tensors& in) {
    return index_select(in[1] + cube(in[2], 3.001), 0, in[0]);
  };
  CHECK_REFUSED(gradcheck(wrong, {i64({1}), x, x}),
                "gradcheck: derivative 1 at element 1 of input 2");
  const auto not_a_number = [](const Tensors& in) { return cube(in[0], std::nan("")); };
  CHECK_REFUSED(gradcheck(not_a_number, {x}), "nan by the tape");
  CHECK_CLOSE(x, f64({0.5, -2}), 0);
}

TEST_CASE_METHOD(Input, "gradcheck finds a fault that only the second derivative shows") {
  const auto cut = [](const Tensors& in) {
    return in[0] * detach(in[0]) * 2 - detach(square(in[0]));
  };
  CHECK(gradcheck(cut, {x}) < 1e-6);
  CHECK_REFUSED(gradcheck(cut, {x}, {.order = 2}), "derivative 2");
}

TEST_CASE_METHOD(Input, "gradcheck finds a fault that a plain sum of the outputs would hide") {
  CHECK_REFUSED(gradcheck([](const Tensors& in) { return softmax(detach(in[0])); }, {x}),
                "derivative 1");
}

TEST_CASE_METHOD(Input, "gradcheck refuses inputs that it cannot check") {
  const auto first = [](const Tensors& in) { return in[0]; };
  CHECK_REFUSED(gradcheck(first, {f32({1})}), "need f64");
  CHECK_REFUSED(gradcheck(first, {i64({1})}), "no floating input");
  CHECK_REFUSED(gradcheck(first, {x}, {.order = 0}), "must be positive");
  CHECK_REFUSED(gradcheck({}, {x}), "the function is empty");
}

}  // namespace
}  // namespace reel::test
