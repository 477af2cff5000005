#pragma once

#include <optional>
#include <string>

#include "core/function_ref.hpp"
#include "core/view.hpp"
#include "reel/key.hpp"
#include "reel/modes.hpp"

namespace reel::detail {

class FusedKernels;

enum class Unary { abs, sign, exp, log, log1p, sqrt, rsqrt, pow, sin, cos, erf, tanh, sigmoid };
enum class Binary { add, subtract, multiply, divide, maximum, minimum, floor_divide, remainder };
enum class Compare { equal, not_equal, less, less_equal };
enum class Reduce { sum, max, min };

struct Distribution {
  enum Kind { uniform, normal, integer, bernoulli } kind;
  Dim low = 0;
  Dim high = 0;
  double p = 0;
};

/// A window that slides over three spatial axes. At place o, its tap k reads element
/// o * stride + k * dilation - before, which is zero if that lies outside.
struct Window {
  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape before;
  Shape places;
};

/// All that a device must provide. The ops check every argument first. Calls are ordered, but may
/// return before they finish: only `download` and `first_outside` must wait.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;

  virtual std::byte* allocate(Dim bytes) = 0;
  virtual void release(std::byte* data, Dim bytes) noexcept = 0;
  // The views are contiguous.
  virtual void upload(const void* host, const View& out) = 0;
  virtual void download(const View& x, void* host) = 0;

  // Element by element, over views of one shape. `out` may be one of the inputs.
  virtual void fill(Scalar value, const View& out) = 0;
  /// Converts between dtypes too.
  virtual void copy(const View& x, const View& out) = 0;
  /// `parameter` is pow's exponent.
  virtual void unary(Unary op, const View& x, double parameter, const View& out) = 0;
  virtual void binary(Binary op, const View& a, const View& b, const View& out) = 0;
  virtual void compare(Compare op, const View& a, const View& b, const View& out) = 0;
  virtual void select(const View& condition, const View& a, const View& b, const View& out) = 0;
  /// `out` is contiguous.
  virtual void random(Key key, const Distribution& distribution, const View& out) = 0;

  // Along the middle axis of x [outer, length, inner], into a contiguous `out`.
  /// To [outer, inner]. The sum of a bool array is i64.
  virtual void reduce(Reduce op, const View& x, const View& out) = 0;
  virtual void cumsum(const View& x, const View& out) = 0;
  /// To the i64 places [outer, k, inner] of the largest, largest first.
  virtual void top_k(const View& x, const View& out) = 0;

  /// [batch..., n, k] times [batch..., k, m] into a contiguous [batch..., n, m].
  virtual void matmul(const View& a, const View& b, const View& out, bool accumulate,
                      Precision precision) = 0;

  /// The first index that is neither in [0, limit) nor `ignored`.
  virtual std::optional<Dim> first_outside(const View& indices, Dim limit,
                                           std::optional<Dim> ignored) = 0;
  // `indices` has the shape of `out`, or of `source`.
  virtual void gather(const View& x, Dim axis, const View& indices, const View& out) = 0;
  virtual void scatter_add(const View& source, Dim axis, const View& indices, const View& out) = 0;

  // Between contiguous images [count, size x 3] and columns [count, taps, places].
  virtual void unfold(const View& images, const Window& window, const View& columns) = 0;
  virtual void fold(const View& columns, const Window& window, const View& images) = 0;

  /// Calls task(0) to task(count - 1), which run ops and write to separate tensors. A back end may
  /// call them from threads of its own.
  virtual void run_independent(Dim count, FunctionRef<void(Dim)> task) {
    for (Dim index = 0; index < count; ++index) task(index);
  }

  /// Null if there are none.
  virtual FusedKernels* fused() { return nullptr; }
};

}  // namespace reel::detail
