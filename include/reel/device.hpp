#pragma once

#include <string>

#include "reel/dtype.hpp"

namespace reel {

namespace detail {
class Backend;
}

/// Where a tensor's memory lives and its ops run.
class Device {
 public:
  explicit Device(detail::Backend& backend) : backend_(&backend) {}

  /// The back end is private to reel.
  detail::Backend& backend() const { return *backend_; }

  friend bool operator==(Device, Device) = default;

 private:
  detail::Backend* backend_;
};

Device cpu();

std::string to_string(Device device);

/// The kind of tensor that a factory makes.
struct TensorOptions {
  DType dtype = DType::f32;
  Device device = cpu();
};

}  // namespace reel
