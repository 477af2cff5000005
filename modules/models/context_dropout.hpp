#pragma once

#include "reel/key.hpp"
#include "reel/tensor.hpp"

namespace reel::nn::detail {

/// The tokens of a context that are still visible in one call. Hiding the others, and not removing
/// them, keeps each score in its column, as residual attention and a trace need.
class ContextDropout {
 public:
  /// `mask` is bool [batch, length], or is undefined.
  ContextDropout(const Tensor& context, const Tensor& mask, double p);

  /// Hides a share p of those that are left, and returns bool [batch, length].
  Tensor next(Key key);

 private:
  Tensor visible_;
  double kept_share_;
  /// The most that a row may still have.
  Dim most_;
};

}  // namespace reel::nn::detail
