#include "reel/gradcheck.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/modes.hpp"
#include "core/require.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {
namespace {

using namespace detail;
using Function = std::function<Tensor(const std::vector<Tensor>&)>;

/// The sum has random weights. A plain one would hide faults: softmax's gradient under it is 0.
Tensor project(const Tensor& y, Key key) { return sum(y * normal(key, y.shape(), y.options())); }

/// Finite differences are taken of one number: the projected output for order 1, and for each
/// further order the projected gradients of the order before.
class Checker {
 public:
  Checker(const Function& function, const std::vector<Tensor>& inputs, Where where)
      : function_(function), where_(where) {
    for (const Tensor& x : inputs) {
      const bool real = x.defined() && is_floating(x.dtype());
      inputs_.push_back(real ? variable(clone(detach(x))) : x);
      if (real) variables_.push_back(inputs_.back());
    }
  }

  double check(Dim order, const GradcheckOptions& options) const {
    const Gradients gradients = backward(objective(order), variables_, {.allow_unused = true});
    double worst = 0;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      const Tensor& x = inputs_[input];
      if (!x.requires_grad()) continue;
      const auto tape = (gradients.contains(x) ? gradients[x] : zeros_like(x)).to_vector<double>();
      for (std::size_t i = 0; i < tape.size(); ++i) {
        const double expected = difference(x, static_cast<Dim>(i), order, options.step);
        const double error = std::abs(tape[i] - expected) / (1 + std::abs(expected));
        const Frame frame("gradcheck", where_);
        require(error <= options.tolerance,
                "derivative {} at element {} of input {} is {} by the tape, but {} by finite "
                "differences",
                order, i, input, tape[i], expected);
        worst = std::max(worst, error);
      }
    }
    return worst;
  }

 private:
  Tensor objective(Dim order) const {
    const Key key = Key(0).fold("gradcheck").fold(order);
    if (order == 1) return project(function_(inputs_), key);
    const Tensor lower = objective(order - 1);
    const Gradients gradients = backward(lower, variables_, {.record = true, .allow_unused = true});
    Tensor total = zeros_like(lower);
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      if (!gradients.contains(variables_[i])) continue;
      total = total + project(gradients[variables_[i]], key.fold(static_cast<Dim>(i)));
    }
    return total;
  }

  double difference(const Tensor& x, Dim index, Dim order, double step) const {
    const Tensor element = select(flatten(detach(x)), 0, index);
    const auto centre = element.item<double>();
    assign(element, centre + step);
    const auto above = objective(order).item<double>();
    assign(element, centre - step);
    const auto below = objective(order).item<double>();
    assign(element, centre);
    return (above - below) / (2 * step);
  }

  const Function& function_;
  Where where_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> variables_;
};

void check_arguments(const Function& function, const std::vector<Tensor>& inputs,
                     const GradcheckOptions& options, Where where) {
  const Frame frame("gradcheck", where);
  require(function != nullptr, "the function is empty");
  require(options.order >= 1 && options.step > 0 && options.tolerance > 0,
          "order, step and tolerance must be positive");
  bool any_real = false;
  for (const Tensor& x : inputs) {
    if (!x.defined() || !is_floating(x.dtype())) continue;
    require(x.dtype() == DType::f64, "finite differences need f64 inputs, not {}", x.dtype());
    any_real = true;
  }
  require(any_real, "there is no floating input to check");
}

}  // namespace

double gradcheck(const Function& function, const std::vector<Tensor>& inputs,
                 const GradcheckOptions& options, Where where) {
  check_arguments(function, inputs, options, where);
  const ModeGuard recording(modes().recording, true);
  const Checker checker(function, inputs, where);
  double worst = 0;
  for (Dim order = 1; order <= options.order; ++order) {
    worst = std::max(worst, checker.check(order, options));
  }
  return worst;
}

}  // namespace reel
