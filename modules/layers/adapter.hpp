#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "reel/nn/pass.hpp"

namespace reel::nn::detail {

/// An adapter is fitted to a Linear from outside, and changes its output.
class Adapter {
 public:
  virtual ~Adapter() = default;

  /// Returns the layer's output for x, given its own `y`. `pass` is null if the layer was given
  /// none.
  virtual Tensor add_to(Tensor y, const Tensor& x, const Pass* pass) const = 0;
};

/// A Linear registers this in its tree, so that a Lora can find it by name.
struct AdapterSlot {
  Tensor weight;
  std::weak_ptr<const Adapter> adapter{};
};

/// What an adapter has beside its low-rank matrices.
struct AdapterExtras {
  AdapterExtras() = default;
  AdapterExtras(const AdapterExtras&) = delete;
  AdapterExtras& operator=(const AdapterExtras&) = delete;
  ~AdapterExtras() {
    if (on_end) on_end(is_merged);
  }

  /// The model's parameters that the adapter holds whole.
  NamedTensors whole;
  /// The names of those that are trained with it.
  std::set<std::string> trained;
  /// The names of those that its files gave.
  std::set<std::string> stored;
  /// Takes back whatever loading changed, unless the adapter has been merged. It must not throw.
  std::function<void(bool is_merged)> on_end;
  bool is_merged = false;
};

}  // namespace reel::nn::detail
