#pragma once

#include <memory>

#include "reel/nn/pass.hpp"

namespace reel::nn::detail {

/// Something that is fitted to a Linear from outside, and changes its output.
class Adapter {
 public:
  virtual ~Adapter() = default;

  /// The layer's output for x, given its own `y`. `pass` is null if the layer was given none.
  virtual Tensor add_to(Tensor y, const Tensor& x, const Pass* pass) const = 0;
};

/// What a Linear shows of itself in its tree.
struct AdapterSlot {
  Tensor weight;
  std::weak_ptr<const Adapter> adapter{};
};

}  // namespace reel::nn::detail
