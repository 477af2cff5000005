#pragma once

#include <functional>
#include <vector>

#include "reel/tensor.hpp"

namespace reel {

struct GradcheckOptions {
  /// 1 checks the gradient, 2 the gradient's gradient too, and so on.
  Dim order = 1;
  /// The step of the central differences.
  double step = 1e-6;
  /// An element passes when |tape - differences| <= tolerance * (1 + |differences|).
  double tolerance = 1e-6;
};

/// Compares the tape's derivatives of `function` with finite differences, for every element of
/// every floating input, along a random direction of the output. Floating inputs must be f64.
/// Throws, naming the input and the element, if they disagree. Returns the largest error.
double gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function,
                 const std::vector<Tensor>& inputs, const GradcheckOptions& options = {},
                 Where where = {});

}  // namespace reel
