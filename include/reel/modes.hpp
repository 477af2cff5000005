#pragma once

// Guards that change how ops run on this thread, for as long as they live.
namespace reel {

namespace detail {

class ModeGuard {
 public:
  ModeGuard(bool& mode, bool value) : mode_(mode), previous_(mode) { mode = value; }
  ModeGuard(const ModeGuard&) = delete;
  ModeGuard& operator=(const ModeGuard&) = delete;
  ~ModeGuard() { mode_ = previous_; }

 private:
  bool& mode_;
  bool previous_;
};

}  // namespace detail

/// Nothing is recorded on the tape.
class NoGrad : detail::ModeGuard {
 public:
  [[nodiscard]] NoGrad();
};

/// Each fused op runs the composition that defines it. Only speed and rounding change.
class NoFusion : detail::ModeGuard {
 public:
  [[nodiscard]] NoFusion();
};

/// Throws at the op where a NaN or an infinity first appears, forward or backward. An op may
/// pass on a negative infinity that it was given, as masks need. Slow.
class DetectAnomalies : detail::ModeGuard {
 public:
  [[nodiscard]] DetectAnomalies();
};

/// Each row of a linear layer's result has the same bits, however many rows the input has. It slows
/// the fewest rows a little, and holds for products that OpenBLAS does not compute.
class BatchInvariant : detail::ModeGuard {
 public:
  [[nodiscard]] BatchInvariant();
};

/// A quantized weight is decoded to f32, a part at a time, and then multiplied. That defines such a
/// product. Otherwise its input is rounded to int8, which is several times as fast.
class ExactProducts : detail::ModeGuard {
 public:
  [[nodiscard]] ExactProducts();
};

/// `full` is the tensors' own dtype.
enum class Precision { full, bf16 };

/// With bf16, matrix products and attention on f32 tensors round their operands to bf16 and add
/// up in f32. So does their backward pass, wherever it runs. All tensors stay f32. On a CPU
/// without bf16 instructions nothing changes; `cpu_info().bf16_products` says which you get.
class MixedPrecision : detail::ModeGuard {
 public:
  [[nodiscard]] explicit MixedPrecision(Precision precision = Precision::bf16);
};

}  // namespace reel
