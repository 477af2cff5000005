#pragma once

#include <string>

#include "reel/dtype.hpp"

namespace reel {

namespace detail {
class Backend;
struct Access;
}  // namespace detail

/// Where a tensor's memory lives and its ops run.
class Device {
 public:
  friend bool operator==(Device, Device) = default;

 private:
  friend struct detail::Access;
  explicit Device(detail::Backend& backend) : backend_(&backend) {}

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
