#pragma once

#include <span>

#include "core/view.hpp"
#include "reel/key.hpp"
#include "reel/modes.hpp"
#include "reel/token_draw.hpp"

namespace reel::detail {

struct Window;

enum class Formula { floor, ceil, round, trunc, lerp, huber, huber_slope, affine, affine_sum };
enum class Nonlinearity { relu, relu_squared, gelu, gelu_tanh, silu, softplus };

/// y = f(x) * factor. With a gradient of y, also dx = gradient * factor * f'(x) and
/// dfactor = gradient * f(x). All are [rows, width], a result may be any of the inputs, and all but
/// x are optional.
struct GateCall {
  Nonlinearity f = Nonlinearity::relu;
  View x{}, factor{}, y{}, gradient{}, dx{}, dfactor{};
};

/// out = x weight^T + bias + residual, for x [rows, in]. x and weight may have any strides, and the
/// weight may have a storage dtype when the others are f32. The views after `out` are optional.
struct LinearCall {
  View x, weight, out;
  /// The residual may be `out` itself.
  View bias{}, residual{};
  /// This [rows] gets the sum of each row of x, which is a bias's gradient if x is a transposed
  /// one.
  View x_sums{};
  /// This epilogue runs on each part of `out` as it is finished, so its x or gradient is `out`.
  const GateCall* then = nullptr;
  Precision precision = Precision::full;
  /// A row's bits must not depend on how many rows there are.
  bool is_batch_invariant = false;
  /// x must not be rounded to suit a quantized weight.
  bool is_exact = false;
};

/// x is [rows, width]. Weight and bias are [width], and optional.
struct NormCall {
  View x, weight, bias;
  double eps = 0;
  /// LayerNorm subtracts the mean, and RMSNorm does not.
  bool centered = false;
  /// This optional, contiguous bf16 array gets the result too.
  View rounded{};
};

/// All views are contiguous: x and y [planes, size x 3], `filters` [channels, taps] and the
/// optional `bias`. Backward, y is a gradient. It gives dx, and `sums` [planes, taps + 1] for the
/// other two.
struct DepthwiseCall {
  View x, filters, bias, y, dx{}, sums{};
};

/// Each result is optional.
struct NormGradients {
  View x, weight, bias;
  /// Add to `x` instead of overwriting it.
  bool accumulate = false;
};

/// What dropout multiplies a kept element by.
constexpr double dropout_gain(double p) { return p < 1 ? 1 / (1 - p) : 0; }

/// Logits are [rows, classes] and targets [rows].
struct CrossEntropyCall {
  View logits, targets;
  /// [rows, 2], written forward and read backward: each row's maximum and sum of exponentials.
  View statistics;
  Dim ignore_index = 0;
  double label_smoothing = 0;
};

/// Every view is [batch, heads or kv_heads, n or m, ...]. `allow` and `bias` are optional, and
/// may have any strides.
struct AttentionCall {
  View q, k, v, allow, bias;
  // Written forward and read backward. The statistics are each query's largest score and the
  // inverse of its sum of exponentials.
  View out, statistics;
  double scale = 1;
  bool causal = false;
  Dim window = 0;
  double dropout = 0;
  Key key{0};
  Precision precision = Precision::full;
  /// Optional, and contiguous: i64 [sequences + 1], and [heads, 2 * reach + 1].
  View boundaries{}, distance_bias{};
};

/// The biases are optional, and `bias` has the scores' full shape.
struct AttentionGradients {
  View out, q, k, v, bias, distance_bias{};
};

/// Attention over a paged KV cache, as reel::paged_attention defines it. q and out are
/// [heads, n, width]. `sequences` is [count, 3]: the queries, the length, and where its list starts
/// in `pages`. Those two and the optional distance bias are contiguous.
struct PagedAttentionCall {
  View q, keys, values, sequences, pages, distance_bias, out;
  double scale = 1, soft_cap = 0;
  bool causal = true;
  Dim window = 0;
};

/// All views are contiguous. `scale` is an optional f64 scalar on the gradient.
struct AdamCall {
  View parameter, gradient, scale, mean, mean_square;
  double beta1 = 0, beta2 = 0, eps = 0;
  /// The gradient gains coupled_decay * parameter, and the parameter is multiplied by `shrink`.
  double coupled_decay = 0, shrink = 1;
  /// The step is step_size * mean / (sqrt(mean_square) * correction + eps).
  double step_size = 0, correction = 1;
  /// Present if the two means are stored as integer codes: the f32 unit of each block of them.
  /// `rounding` then decides which way each is rounded. See dtypes/moment_codes.hpp.
  View mean_units{}, mean_square_units{};
  Key rounding{0};
  /// This optional bf16 array gets the new parameter too.
  View rounded{};
};

/// With g = scale * gradient + weight_decay * parameter, in turn and where the buffer is there:
///   mean_square = keep * mean_square + take * g^2, and g = g / (sqrt(mean_square) + eps);
///   momentum = keep * momentum + take * g, and g = momentum, or take * g + keep * momentum;
///   parameter = shrink * parameter - rate * g.
struct DescentRule {
  struct Average {
    double keep = 0, take = 1;
  };
  double weight_decay = 0;
  Average mean_square{};
  double eps = 0;
  Average momentum{};
  bool nesterov = false;
  double shrink = 1, rate = 0;
};

/// All views are contiguous, and those from `scale` on are optional. `scale` is an f64 scalar, and
/// `direction` replaces g in the rule's last line.
struct DescentCall {
  View parameter, gradient, scale, mean_square, momentum, direction;
  DescentRule rule;
  /// This optional bf16 array gets the new parameter too.
  View rounded{};
};

/// The kernels that a back end may add. Each returns false, having written nothing, to decline a
/// call, and the op then runs its composition. Unless a comment says otherwise, the last axis of
/// each view has stride 1.
class FusedKernels {
 public:
  virtual ~FusedKernels() = default;

  virtual bool linear(const LinearCall& /*call*/) { return false; }
  /// Returns the packing in which `linear` could take this call's weight, or null. The weight's
  /// view has no memory yet.
  virtual const Packing* packing_for(const LinearCall& /*call*/) { return nullptr; }

  /// Copies rows of a weight, packed or not, into `out`. All three are contiguous.
  virtual bool look_up(const View& /*weight*/, const View& /*ids*/, const View& /*out*/) {
    return false;
  }

  virtual bool gate(const GateCall& /*call*/) { return false; }

  /// f(x), or with a gradient, gradient * f'(x). Any strides.
  virtual bool activation(Nonlinearity /*f*/, const View& /*x*/, const View& /*gradient*/,
                          const View& /*out*/) {
    return false;
  }

  /// ops/formulas.hpp has each one's inputs. They have the shape of `out`, and any strides.
  virtual bool formula(Formula, std::span<const View>, const View& /*out*/) { return false; }
  /// The two sums of ops/moments.hpp along the middle axis of [outer, length, inner], into the f64
  /// [2, outer, inner]. `centre` is [outer, inner], and f is optional. Contiguous.
  virtual bool moments(const View& /*x*/, const View& /*centre*/, const View& /*f*/,
                       const View& /*out*/) {
    return false;
  }
  /// Multiplies that axis by a matrix that is given as rows, columns and weights. Contiguous.
  virtual bool sparse_product(const View& /*x*/, std::span<const View, 3>, const View& /*out*/) {
    return false;
  }
  /// Finds the flat places of the maxima in contiguous [planes, size x 3]. Each axis has a table
  /// [outputs, taps] of the indices in its windows.
  virtual bool window_maxima(const View& /*x*/, std::span<const View, 3>, const View& /*out*/) {
    return false;
  }
  virtual bool depthwise(const DepthwiseCall&, const Window&, bool /*backward*/) { return false; }

  /// Keeps the elements for which bernoulli(key, 1 - p) is true. Contiguous.
  virtual bool dropout(const View& /*x*/, double /*p*/, Key /*key*/, const View& /*out*/) {
    return false;
  }

  /// x [..., width] with cos and sin [..., dims / 2], all with the same leading axes.
  virtual bool rotary(const View& /*x*/, const View& /*cos*/, const View& /*sin*/,
                      bool /*interleaved*/, const View& /*out*/) {
    return false;
  }

  virtual bool norm(const NormCall& /*call*/, const View& /*out*/) { return false; }
  virtual bool norm_backward(const NormCall& /*call*/, const View& /*gradient*/,
                             const NormGradients& /*results*/) {
    return false;
  }

  virtual bool cross_entropy(const CrossEntropyCall& /*call*/, const View& /*losses*/) {
    return false;
  }
  /// `gradient` is [rows], with any stride. `dlogits` may be the logits themselves.
  virtual bool cross_entropy_backward(const CrossEntropyCall& /*call*/, const View& /*gradient*/,
                                      const View& /*dlogits*/) {
    return false;
  }

  virtual bool attention(const AttentionCall& /*call*/) { return false; }
  virtual bool attention_backward(const AttentionCall& /*call*/,
                                  const AttentionGradients& /*gradients*/) {
    return false;
  }

  virtual bool paged_attention(const PagedAttentionCall& /*call*/) { return false; }
  /// Writes token i of x [heads, n, width] at place `slots[i]` of pages
  /// [count, heads, page length, width], which may have any strides and a narrow dtype.
  virtual bool write_pages(const View& /*x*/, const View& /*slots*/, const View& /*pages*/) {
    return false;
  }

  virtual bool draw_tokens(const View& /*logits*/, std::span<const TokenDraw> /*draws*/,
                           const View& /*out*/) {
    return false;
  }

  /// The sum of the squares of all of the contiguous `parts`, into an f64 scalar.
  virtual bool sum_squares(std::span<const View> /*parts*/, const View& /*out*/) { return false; }

  /// The calls write to separate tensors.
  virtual bool adam(std::span<const AdamCall> /*calls*/) { return false; }
  virtual bool descend(const DescentCall& /*call*/) { return false; }
};

}  // namespace reel::detail
