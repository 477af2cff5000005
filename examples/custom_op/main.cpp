// Defines an op with its own kernel and derivative, checks the derivative, and trains with a
// gradient penalty, which needs the derivative's own derivative.
#include <algorithm>
#include <cmath>

#include "common/run_flags.hpp"
#include "reel/extend.hpp"

namespace example {
namespace {

template <class T>
void squareplus_kernel(const Tensor& x, const Tensor& y) {
  std::ranges::transform(reel::read_host<T>(x), reel::write_host<T>(y).begin(), [](T value) {
    const T root = std::hypot(value, T{2});
    // Below 0 the plain formula would lose its digits to cancellation.
    return value >= 0 ? (value + root) / 2 : 2 / (root - value);
  });
}

/// (x + sqrt(x^2 + 4)) / 2, a smooth ReLU.
Tensor squareplus(const Tensor& x, reel::Where where = {}) {
  const reel::Frame frame("squareplus", where);
  if (!is_floating(x.dtype())) reel::fail("x must be floating, not " + to_string(x.dtype()));

  const Tensor y = reel::empty(x.shape(), x.options());
  const auto kernel =
      x.dtype() == reel::DType::f32 ? squareplus_kernel<float> : squareplus_kernel<double>;
  kernel(contiguous(detach(x)), y);

  // dy/dx = y / (2y - x). The rule is written in ops, so it has derivatives of its own.
  return record(
      frame, y, {.inputs = {x}, .saved = {x}, .save_output = true},
      [](reel::Backward& b) { b.set(0, b.grad() * b.output() / (2 * b.output() - b.saved(0))); });
}

/// Throws if the derivatives up to `order` disagree with finite differences.
double check_derivatives(Dim order, Key key) {
  const Tensor x = 3 * normal(key, {4, 5}, {.dtype = reel::DType::f64});
  return reel::gradcheck([](const std::vector<Tensor>& inputs) { return squareplus(inputs[0]); },
                         {x}, {.order = order});
}

/// Fits a small network to a jump from -1 to 1, and returns its steepest slope. Slopes above 1
/// are penalised, with the given weight.
double fit_jump(double penalty_weight, const std::string& subfolder, RunFlags flags) {
  flags.out += subfolder;
  const nn::Scope root = nn::Scope::root({.seed = flags.seed});
  const nn::Linear up(root["up"], 1, 32);
  const nn::Linear down(root["down"], 32, 1);
  optim::Adam optimizer(root.parameters(), {.learning_rate = 0.05, .beta2 = 0.9});

  const Tensor x = variable(unsqueeze(reel::linspace(-2, 2, 64), 1));
  Tensor slope;
  const train::RunOptions options{
      .identity = run_identity(flags), .outputs = {weights_file}, .variables = {{"slope", &slope}}};
  train::Run run(flags.out, {root.state(), {&optimizer}}, with_flags(flags, options));
  while (run.next()) {
    const Tensor y = down(squareplus(up(x)));
    // Recording this backward pass makes the slope a function of the parameters.
    slope = backward(sum(y), {x}, {.record = true})[x];
    const Tensor penalty = mean(square(relu(abs(slope) - 1)));
    const Tensor loss = mse_loss(y, sign(x)) + penalty_weight * penalty;
    optimizer.step(backward(loss, root.parameters()),
                   optim::linear_schedule(run.step(), {.steps = flags.steps}));
    run.log("loss", loss.item<double>());
  }
  reel::save(root.state(), run.path(weights_file));
  return max(abs(slope)).item<double>();
}

void check_and_fit(const RunFlags& flags) {
  const Key seed(flags.seed);
  for (const char* fit : {"/free", "/penalised"})
    train::require_run_folder(flags.out + fit, {weights_file});
  fmt::print("squareplus of -2 to 2: {}\n", to_string(squareplus(reel::linspace(-2, 2, 5))));

  const double first = check_derivatives(1, seed);
  const double second = check_derivatives(2, seed);
  fmt::print("gradcheck passed: error {:.1e} in the first derivative and {:.1e} in the second\n",
             first, second);

  const double free_slope = fit_jump(0, "/free", flags);
  const double penalised_slope = fit_jump(10, "/penalised", flags);
  fmt::print("The steepest slope of a network fitted to a jump: {:.2f}\n", free_slope);
  fmt::print("With a gradient penalty on slopes above 1:        {:.2f}\n", penalised_slope);
  if (flags.json) {
    print_json({{"first_order_error", first},
                {"second_order_error", second},
                {"free_slope", free_slope},
                {"penalised_slope", penalised_slope}});
  }
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  CLI::App app("An op with a derivative, checked and then trained", "custom_op");
  example::RunFlags flags{.out = "runs/custom_op", .steps = 1000};
  add_run_flags(app, flags);
  program::set_action(app, [&] { example::check_and_fit(flags); });
  return program::run(app, argc, argv);
}
