#pragma once

#include <memory>
#include <string>

#include "reel/device.hpp"
#include "reel/error.hpp"

namespace reel::detail {

/// Where an op was called, kept so that backward can speak of it.
struct Site {
  const char* op = "";
  /// The op that the user called, if `op` is a part of its composition.
  const char* called_op = "";
  Where where;
  std::shared_ptr<const std::string> module;
};

/// The library's way into the private parts of public classes.
struct Access {
  // Device
  static Device device(Backend& backend) { return Device(backend); }
  static Backend& backend(Device device) { return *device.backend_; }
  // Tensor
  static auto& impl(auto& tensor) { return tensor.impl_; }
  // Operand
  static auto tensor(const auto& operand) { return operand.tensor_; }
  static auto number(const auto& operand) { return operand.number_; }
  static Where where(const auto& operand) { return operand.where_; }
  // Padding
  static const auto& before(const auto& padding) { return padding.before_; }
  static const auto& after(const auto& padding) { return padding.after_; }
  static auto rule(const auto& padding) { return padding.rule_; }
  // Backward
  static auto& run(const auto& backward) { return *backward.run_; }
  template <class Backward>
  static Backward backward(auto& run) {
    return Backward(run);
  }
  // Gradients
  static auto& entries(auto& gradients) { return gradients.entries_; }
  static auto& scale(auto& gradients) { return gradients.scale_; }
  static auto& norm(auto& gradients) { return gradients.norm_; }
  static auto& norm_version(auto& gradients) { return gradients.norm_version_; }
  // Frame
  static Site site(const Frame& frame);
  /// Makes `frame` speak for the derivative of the op at `site`, which must outlive it.
  static void resume(Frame& frame, const Site& site);
  static bool is_called_by_derivative(const Frame& frame);
  static std::string describe(const Frame& frame);
};

}  // namespace reel::detail
