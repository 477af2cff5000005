#pragma once

#include <optional>

#include "autograd/modes.hpp"
#include "autograd/run.hpp"
#include "core/layout.hpp"
#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "reel/extend.hpp"

// What every family of ops uses. `role` is the argument's name in a message.
namespace reel::detail {

void require_floating(const Tensor& x, const char* role = "the input");
void require_numeric(const Tensor& x);
void require_dtype(const Tensor& x, DType dtype, const char* role);
void require_rank(const Tensor& x, Dim at_least, const char* role = "the input");

// These two pass an optional `x` that was left out.
void require_same_device(const Tensor& x, const Tensor& other, const char* role);
/// The same dtype and device.
void require_same_kind(const Tensor& x, const Tensor& other, const char* role);

/// i64 values in [0, limit), or equal to `ignored`.
void require_indices(const Tensor& indices, Dim limit, const char* role,
                     std::optional<Dim> ignored = {});

/// What the axes before the last `own_axes` broadcast to. A refusal names the whole shapes.
Shape broadcast_batches(const Shape& a, const Shape& b, Dim own_axes);

/// A weight of a storage dtype in its `compute_dtype`. Any other tensor, or none, as it is.
Tensor widened(const Tensor& x);

/// The operand's tensor, or its number as a scalar of the given kind.
Tensor tensor_of(const Operand& operand, const TensorOptions& options);

/// Two operands as tensors, borrowed for one op. Throws unless they agree in dtype and device,
/// and broadcast.
class Operands {
  /// The one that was a number, if one was.
  Tensor number_;

 public:
  Operands(const Operand& first, const Operand& second);
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  /// Whether the tape or one of its checks wants to hear of an op on them.
  bool are_watched() const {
    return is_tracked(a) || is_tracked(b) || modes().anomalies || modes().capture != nullptr;
  }

  const Tensor& a;
  const Tensor& b;
  /// What they broadcast to.
  const Shape shape;
};

/// x if the gradient of `needer` will be computed from it, and otherwise nothing to save.
inline Tensor saved_for(const Tensor& needer, const Tensor& x) {
  return is_tracked(needer) ? x : Tensor();
}

/// Returns a result that has no gradient, after showing its inputs to the tape's checks.
/// For a floating result, they must be off the tape.
inline Tensor record_constant(const Frame& frame, Tensor y, std::vector<Tensor> inputs) {
  return reel::record(frame, std::move(y), {.inputs = std::move(inputs)}, [](Backward&) {});
}

/// The kernels that a rule may use: none while backward is itself recorded.
inline FusedKernels* fused_for_backward(const Tensor& x) {
  return modes().recording ? nullptr : fused(x);
}

}  // namespace reel::detail
