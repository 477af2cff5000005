#include <cmath>

#include "optim/helpers.hpp"

using namespace reel;
using namespace reel::test;

namespace {

Tensor matrix() { return variable(f64({1, -2, 3, 0.5}, {2, 2})); }
Tensor slope() { return f64({3, 1, -4, 2}, {2, 2}); }

std::vector<std::string> names_of(const NamedTensors& tensors) {
  std::vector<std::string> names;
  for (const NamedTensor& entry : tensors) names.push_back(entry.name);
  return names;
}

}  // namespace

TEST_CASE("a parameter listed twice is updated once") {
  const Tensor p = variable(f64({1}));
  optim::SGD optimizer(NamedTensors{{"a", p}, {"b", p}}, {.learning_rate = 0.1});
  optimizer.step(gradient_of(p, f64({3})));
  CHECK_CLOSE(p, f64({0.7}), 1e-15);
}

TEST_CASE("each group has its own options, and its own state though the names agree") {
  const Tensor p = variable(f64({1}));
  const Tensor q = variable(f64({1}));
  optim::SGD optimizer({{named(p), {.learning_rate = 0.1}},
                        {NamedTensors(), {}},
                        {named(q), {.learning_rate = 0.2, .momentum = 0.5}}});
  for (int step = 0; step < 2; ++step) optimizer.step(backward(p + q, {p, q}));
  CHECK_CLOSE(p, f64({0.8}), 1e-15);
  CHECK_CLOSE(q, f64({0.5}), 1e-15);
  CHECK(names_of(optimizer.state()) ==
        std::vector<std::string>{"p.step", "group2.p.step", "group2.p.momentum"});
}

TEST_CASE("a parameter that cannot be trained is refused by name") {
  const Tensor p = matrix();
  CHECK_REFUSED(optim::AdamW({{named(p), {}}, {named(p), {.weight_decay = 0}}}),
                "'p' is in both group 0 and group 1");
  CHECK_REFUSED(optim::SGD(named(i64({1}))), "'p' must be floating, not i64");
  const Tensor narrow = cast(ones({1}), DType::bf16);
  CHECK_REFUSED(optim::SGD(named(narrow)), "'p' is bf16");
  CHECK(optim::Adam(named(variable(narrow))).state().empty());
  CHECK_REFUSED(optim::SGD(named(expand(ones({1}), {3}))), "'p' is an expanded view");
}

TEMPLATE_TEST_CASE("the rate factor multiplies the learning rate, in the decay too", "",
                   ALL_OPTIMIZERS) {
  const Tensor p = matrix();
  const Tensor q = matrix();
  TestType(named(p), {.learning_rate = 0.4, .weight_decay = 0.1})
      .step(gradient_of(p, slope()), 0.25);
  TestType(named(q), {.learning_rate = 0.1, .weight_decay = 0.1}).step(gradient_of(q, slope()));
  CHECK_CLOSE(p, q, 1e-15);
  CHECK(distance(p, matrix()) > 0.01);
}

TEMPLATE_TEST_CASE("a step sees clipped gradients, and leaves them as they were", "",
                   ALL_OPTIMIZERS) {
  const Tensor p = matrix();
  const Tensor q = matrix();
  TestType clipping(named(p), {.learning_rate = 0.1, .weight_decay = 0.1});
  TestType by_hand(named(q), {.learning_rate = 0.1, .weight_decay = 0.1});
  // Two steps with different factors, since one step of an adaptive rule hides any factor.
  for (const Tensor& gradient : {slope(), transpose(slope()) * 10}) {
    const Tensor clipped = gradient * (2 / (sqrt(sum(square(gradient))) + 1e-6));
    Gradients gradients = gradient_of(p, gradient);
    clip_norm(gradients, 2);
    clipping.step(gradients);
    by_hand.step(gradient_of(q, clipped));
    CHECK_CLOSE(gradients[p], clipped, 1e-14);
  }
  CHECK_CLOSE(p, q, 1e-12);
}

TEST_CASE("f32 gradients whose squares overflow are still clipped and applied") {
  const Tensor p = variable(zeros({2}));
  Gradients gradients = gradient_of(p, f32({3e19F, 4e19F}));
  CHECK_CLOSE(clip_norm(gradients, 1), f64({5e19}, {}), 1e-7);
  optim::SGD(named(p), {.learning_rate = 1}).step(gradients);
  CHECK_CLOSE(p, f64({-0.6, -0.8}), 1e-7);
}

TEMPLATE_TEST_CASE("a gradient that is not finite is refused, and nothing changes", "",
                   ALL_OPTIMIZERS) {
  const Tensor p = matrix();
  const Tensor q = matrix();
  TestType optimizer(NamedTensors{{"good", p}, {"bad", q}});
  Gradients gradients = gradient_of(p, slope());
  const double fault = GENERATE(as<double>{}, infinity, std::nan(""));
  gradients.set(q, f64({fault, 1, 1, 1}, {2, 2}));
  if (GENERATE(false, true)) CHECK_FALSE(std::isfinite(clip_norm(gradients, 1).item<double>()));

  CHECK_REFUSED(optimizer.step(gradients), "step: the gradient of 'bad' is not finite");
  CHECK(same_bits(p, matrix()));
  CHECK(same_bits(q, matrix()));
  for (const NamedTensor& entry : optimizer.state()) CHECK(all(entry.tensor == 0).item<bool>());
}

TEST_CASE("a step that could only be a mistake is refused") {
  const Tensor p = matrix();
  optim::Adam optimizer(named(p));
  CHECK_REFUSED(optimizer.step(gradient_of(matrix(), slope())), "none of the 1 gradients");
  CHECK_REFUSED(optimizer.step(Gradients()), "none of the 0 gradients");

  Gradients gradients = gradient_of(p, slope());
  CHECK_REFUSED(optimizer.step(gradients, -1), "rate_factor must be");
  CHECK_REFUSED(optimizer.step(gradients, std::nan("")), "rate_factor must be");
  assign(optimizer.state().at("p.step"), -1);
  CHECK_REFUSED(optimizer.step(gradients), "the step count of 'p' is negative");
  gradients *= infinity;
  CHECK_REFUSED(optimizer.step(gradients), "norm, inf, is not finite");
  CHECK(same_bits(p, matrix()));
}

TEST_CASE("a step in which all of an optimizer's parameters were skipped does nothing") {
  const Tensor p = matrix();
  const Tensor other = matrix();
  optim::Adam optimizer(named(p));
  Gradients gradients;
  gradients += backward(sum(mark_skipped(other, named(p))), {p, other});
  clip_norm(gradients, 1);
  gradients.set(other, slope());
  CHECK(gradients.size() == 1);
  optimizer.step(gradients);
  CHECK(same_bits(p, matrix()));
}

TEST_CASE("Muon gives the same bits when threads take whole matrices") {
  const Dim usual = threads();
  const auto after_a_step = [](Dim thread_count) {
    set_threads(thread_count);
    NamedTensors matrices;
    Gradients gradients;
    for (Dim i = 0; i < 4; ++i) {
      const Tensor p = variable(normal(Key(i), {i == 0 ? 2100 : 90, 70}));
      matrices.add({std::to_string(i), p});
      gradients.set(p, sin(detach(p)));
    }
    optim::Muon(matrices).step(gradients);
    return concat({matrices.at("0"), matrices.at("1"), matrices.at("2"), matrices.at("3")}, 0);
  };
  CHECK(same_bits(after_a_step(1), after_a_step(3)));
  set_threads(usual);
}

TEMPLATE_TEST_CASE("a parameter with no gradient stays still, and its steps are its own", "",
                   ALL_OPTIMIZERS) {
  const Tensor early = matrix();
  const Tensor late = matrix();
  TestType optimizer(NamedTensors{{"early", early}, {"late", late}}, {.weight_decay = 0.1});
  optimizer.step(gradient_of(early, slope()));
  CHECK(same_bits(late, matrix()));
  optimizer.step(gradient_of(late, slope()));
  CHECK(same_bits(late, early));
  CHECK(same_bits(optimizer.state().at("late.step"), i64({1}, {})));
}

TEST_CASE("a frozen parameter has no state and does not move, until it is unfrozen") {
  const Tensor p = matrix();
  const Tensor q = matrix();
  optim::AdamW optimizer(NamedTensors{{"p", p}, {"q", q}});
  const Gradients gradients = backward(sum(p * q), {p, q});
  freeze(q);
  optimizer.step(gradients);
  CHECK(same_bits(q, matrix()));
  CHECK(names_of(optimizer.state()) ==
        std::vector<std::string>{"p.step", "p.mean", "p.mean_square"});

  unfreeze(q);
  optimizer.step(gradients);
  CHECK_FALSE(same_bits(q, matrix()));
  CHECK(optimizer.state().size() == 6);
}

TEMPLATE_TEST_CASE("backward refuses a graph whose parameter a step has since written", "",
                   ALL_OPTIMIZERS) {
  const Tensor w = variable(full({1, 1}, 3));
  const Tensor x = variable(full({1, 1}, 2));
  const Tensor y = w * x;
  TestType(named(w)).step(gradient_of(w, ones({1, 1})));
  CHECK_REFUSED(backward(y, {x}), "multiply");
}

TEMPLATE_TEST_CASE("strided and empty parameters are updated like any other", "", ALL_OPTIMIZERS) {
  const Tensor dense = matrix();
  const Tensor strided = variable(transpose(clone(transpose(detach(dense)))));
  const Tensor empty = variable(zeros({0, 3}));
  Gradients gradients = gradient_of(dense, slope());
  gradients.set(strided, slope());
  gradients.set(empty, zeros({0, 3}));
  TestType(NamedTensors{{"dense", dense}, {"strided", strided}, {"empty", empty}}).step(gradients);
  REQUIRE_FALSE(strided.is_contiguous());
  CHECK_CLOSE(strided, dense, 1e-14);
}

TEMPLATE_TEST_CASE("an optimizer given another's state takes the same steps", "", ALL_OPTIMIZERS) {
  const Tensor p = matrix();
  TestType first(named(p));
  first.step(gradient_of(p, slope()));
  const Tensor q = variable(clone(detach(p)));
  TestType second(named(q));
  assign(second.state(), first.state());
  first.step(gradient_of(p, transpose(slope())));
  second.step(gradient_of(q, transpose(slope())));
  CHECK(same_bits(p, q));
}

TEST_CASE("a user's own rule gets groups, state and clipping from the base class") {
  class SignDescent final : public optim::Optimizer {
   public:
    explicit SignDescent(const NamedTensors& parameters) { add_group(parameters, {"total"}); }

   private:
    void apply(const Update& update) const override {
      const Tensor& total = update.buffers[0];
      assign(total, total + update.full_gradient());
      assign(update.parameter, update.parameter - update.rate_factor * sign(total));
    }
  };
  const Tensor p = variable(f64({1, 1}));
  SignDescent optimizer(named(p));
  Gradients gradients = gradient_of(p, f64({3, -4}));
  gradients *= 0.5;
  optimizer.step(gradients, 0.25);
  CHECK(same_bits(p, f64({0.75, 1.25})));
  CHECK(same_bits(optimizer.state().at("p.total"), f64({1.5, -2})));
}

TEMPLATE_TEST_CASE("an optimizer that was moved from throws until it is assigned to", "",
                   ALL_OPTIMIZERS) {
  const Tensor x = variable(ones({2, 2}));
  const Gradients gradients = gradient_of(x, ones({2, 2}));
  TestType first(named(x));
  TestType second = std::move(first);
  second.step(gradients);
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK_REFUSED(first.step(gradients), "moved from");
  CHECK_REFUSED(first.state(), "moved from");
  // NOLINTEND(bugprone-use-after-move)
  first = std::move(second);
  first.step(gradients);
  CHECK(first.state().at("p.step").template item<Dim>() == 2);
}

TEST_CASE("gradients and an average that were moved from are empty") {
  const Tensor x = variable(ones({2}));
  Gradients gradients = gradient_of(x, ones({2}));
  gradients *= 3;
  Average average;
  average.add(named(x));
  const Gradients other_gradients = std::move(gradients);
  const Average other_average = std::move(average);
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK(gradients.size() == 0);
  CHECK(same_bits((gradients += other_gradients)[x], full({2}, 3)));
  CHECK_REFUSED(average.mean(), "nothing has been added");
  average.add({{"other", full({1}, 5)}});
  CHECK(same_bits(average.mean().at("other"), full({1}, 5)));
  // NOLINTEND(bugprone-use-after-move)
}
