#pragma once

#include <map>

#include "reel/tensor.hpp"

namespace reel {

/// The gradients of one loss, as a value. Each is found by the tensor that it belongs to.
class Gradients {
 public:
  /// False for a tensor that was frozen, skipped or unused.
  bool contains(const Tensor& x) const;
  /// The gradient of x, for reading; use `set` to change it. Throws if there is none.
  Tensor operator[](const Operand& x) const;
  /// Throws unless `gradient` has the shape, dtype and device of x.
  void set(const Tensor& x, const Tensor& gradient, Where where = {});

  Dim size() const;

  /// Adds gradient by gradient, and takes over those that only `other` has.
  Gradients& operator+=(const Gradients& other) REEL_LIFETIMEBOUND;
  Gradients& operator*=(double factor) REEL_LIFETIMEBOUND;

 private:
  friend struct detail::Access;
  struct Entry {
    Tensor owner;
    /// Undefined for a tensor that was skipped.
    Tensor gradient;
    Dim order = 0;
  };

  std::map<const void*, Entry> entries_;
  // A factor that is still owed to every gradient. An optimizer applies it in its own pass.
  Tensor scale_;
  // The norm, scale included, if it was measured when the gradients had this total version.
  Tensor norm_;
  Dim norm_version_ = 0;
};

/// The Euclidean norm of all the gradients together, as an f64 scalar.
Tensor norm(const Gradients& gradients, Where where = {});

/// Multiplies every gradient by min(1, limit / (norm + 1e-6)) and returns the norm from before.
/// If that is not finite, an optimizer refuses the gradients.
Tensor clip_norm(Gradients& gradients, double limit, Where where = {});

}  // namespace reel
