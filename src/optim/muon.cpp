#include "reel/optim/muon.hpp"

#include <algorithm>
#include <cmath>

#include "autograd/gradient_store.hpp"
#include "autograd/modes.hpp"
#include "core/access.hpp"
#include "core/require.hpp"
#include "optim/descent.hpp"
#include "optim/rules.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/views.hpp"

namespace reel::optim {

using namespace detail;

namespace {

void check(const MuonOptions& options) {
  require_rate_and_decay(options);
  require_fraction("momentum", options.momentum);
  require(std::isfinite(options.eps) && options.eps > 0, "eps must be finite and above 0, not {}",
          options.eps);
  require(options.iterations >= 0 && options.iterations < 100,
          "iterations must be from 0 to 99, not {}", options.iterations);
  for (const double coefficient : options.coefficients) {
    require(std::isfinite(coefficient), "coefficients must be finite, not {}", coefficient);
  }
}

/// The Newton-Schulz iteration returns x with the same singular vectors, and its singular values
/// moved near 1.
Tensor orthogonalize(Tensor x, const MuonOptions& options) {
  // The Frobenius norm bounds every singular value.
  x = x * cast(1 / maximum(sqrt(sum_squares({x})), options.eps), x.dtype());

  // An iteration multiplies x by a polynomial of the smaller of its two Gram matrices.
  const bool is_tall = x.size(0) > x.size(1);
  const Dim side = x.size(is_tall ? 1 : 0);
  const Tensor identity = eye(side, x.options());
  const Tensor constant_term = options.coefficients[0] * identity;
  const Tensor linear_term = options.coefficients[1] * identity;
  const auto polynomial = [&](const Tensor& gram) {
    return constant_term + matmul(gram, linear_term + options.coefficients[2] * gram);
  };
  // The next Gram matrix also follows from the last, which is cheaper if x is oblong. Rounding
  // errors then grow tenfold an iteration, so it is measured anew every third, and always in bf16.
  const bool is_oblong = x.numel() >= 2 * side * side;
  const bool is_in_bf16 = precision() == Precision::bf16 && x.dtype() == DType::f32;
  const Dim at_once = is_oblong && !is_in_bf16 ? 3 : 1;
  for (Dim left = options.iterations; left > 0; left -= at_once) {
    Tensor gram = is_tall ? matmul(transpose(x), x) : matmul(x, transpose(x));
    Tensor factor = polynomial(gram);
    Tensor factors = factor;
    for (Dim done = 1; done < std::min(at_once, left); ++done) {
      gram = matmul(factor, matmul(gram, factor));
      factor = polynomial(gram);
      factors = matmul(factors, factor);
    }
    x = is_tall ? matmul(x, factors) : matmul(factors, x);
  }
  return x;
}

double shape_factor(const Shape& shape, MuonScaling scaling) {
  const auto rows = static_cast<double>(shape[0]);
  const auto columns = static_cast<double>(shape[1]);
  if (scaling == MuonScaling::match_adamw) return 0.2 * std::sqrt(std::max(rows, columns));
  return std::sqrt(std::max(1.0, rows / columns));
}

/// Does all of a matrix's update that may fail. Nothing is written.
Descent planned_descent(const auto& update, const MuonOptions& options) {
  const double rate = options.learning_rate * update.rate_factor;
  Descent descent =
      descent_of(update, {.momentum = {.keep = options.momentum, .take = 1 - options.momentum},
                          .nesterov = options.nesterov,
                          .shrink = 1 - rate * options.weight_decay,
                          .rate = rate * shape_factor(update.parameter.shape(), options.scaling)});
  descent.momentum = update.buffers[0];
  descent.direction = contiguous(orthogonalize(direction_of(descent), options));
  return descent;
}

}  // namespace

Muon::Muon(const NamedTensors& parameters, const MuonOptions& options, Where where)
    : Muon(std::vector{Group<MuonOptions>{parameters, options}}, where) {}

Muon::Muon(const std::vector<Group<MuonOptions>>& groups, Where where) {
  const Frame frame("Muon", where);
  for (const auto& [parameters, options] : groups) {
    check(options);
    for (const NamedTensor& entry : parameters) {
      require(entry.tensor.rank() == 2, "the parameter '{}' {} is not a matrix; give it to AdamW",
              entry.name, entry.tensor.shape());
    }
    add_group(parameters, {"momentum"});
    options_.push_back(options);
  }
}

bool Muon::cannot_fail(const Tensor& parameter) const { return descends_in_place(parameter); }

void Muon::apply_all(const std::vector<Update>& updates) const {
  // The many short ops on a small matrix would keep threads waiting for each other, so each
  // thread takes whole matrices. A large one keeps them all busy by itself.
  constexpr Dim largest_small = Dim{1} << 17;
  std::vector<Descent> descents(updates.size());
  const auto plan = [&](std::size_t i) {
    descents[i] = planned_descent(updates[i], options_[updates[i].group]);
  };
  std::vector<std::size_t> small;
  for (std::size_t i = 0; i < updates.size(); ++i) {
    if (updates[i].parameter.numel() <= largest_small && updates[i].parameter.device() == cpu()) {
      small.push_back(i);
    } else {
      plan(i);
    }
  }
  Access::backend(cpu()).run_independent(std::ssize(small), [&, caller = modes()](Dim index) {
    const NoGrad no_grad;
    const ModeGuard fusion(modes().fusion, caller.fusion);
    const ModeGuard precision(modes().bf16_products, caller.bf16_products);
    plan(small[static_cast<std::size_t>(index)]);
  });
  // No matrix is written until each has its direction.
  for (const Descent& descent : descents) descend(descent);
}

void Muon::apply(const Update& update) const {
  descend(planned_descent(update, options_[update.group]));
}

}  // namespace reel::optim
