#pragma once

#include "common/example.hpp"

namespace example {

/// The linear code with the least squared error on its data: the one for an autoencoder to beat.
class PrincipalComponents {
 public:
  /// Finds `count` components of data [samples, ...].
  PrincipalComponents(const Tensor& data, Dim count);

  /// The nearest points to x [batch, ...] that the components can express.
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor mean_;   // [features]
  Tensor basis_;  // [count, features], with orthonormal rows
};

}  // namespace example
