#pragma once

#include <optional>
#include <vector>

#include "reel/shape.hpp"

// The groups of StackOptions that few models set. All are off by default.
namespace reel::nn {

/// The network of `Positions::dynamic`: `depth` times a Linear and SiLU, then a Linear that gives
/// each head's bias. Its input is the query's position less the key's.
struct DynamicBiasOptions {
  Dim dim = 0;  ///< a quarter of the stack's dim, rounded down
  Dim depth = 2;
  /// A distance d enters as sign(d) * log(1 + |d|).
  bool log_distance = false;
  /// A LayerNorm comes before each SiLU.
  bool norm = false;

  friend bool operator==(const DynamicBiasOptions&, const DynamicBiasOptions&) = default;
};

struct PositionVariants {
  /// Rotary positions apply as well as the bias that `positions` names.
  bool also_rotary = false;
  /// xPos, in a rotary Decoder: the score of pair c fades by (2c / rotary_dims + 0.4) / 1.4 over
  /// each so many positions. 0 is none, and 512 is usual. Positions must stay below 55 times
  /// this, or 500 times in f64.
  double xpos_scale_base = 0;
  /// Only the first so many heads have ALiBi's bias. 0 is all.
  Dim alibi_heads = 0;
  DynamicBiasOptions dynamic{};
};

/// How a branch's output y joins the stream x, where that is not as x + y.
struct ResidualOptions {
  /// y + scale * x.
  double scale = 1;
  /// x is also multiplied by a learned [dim], which starts at 1.
  bool learned_scale = false;
  /// A GRU cell, with y as its input and x as its state, takes the place of the sum, as in GTrXL.
  bool gated = false;
  /// DeepNorm is post-norm with `learned_scale`, a scale of (2 * depth)^(1/4), and initial values
  /// of its own.
  bool deepnorm = false;
  /// ResiDual is post-norm with a second stream z, which sums the input and every branch's output.
  /// The stack returns x + final_norm(dual_scale * z).
  bool dual = false;
  double dual_scale = 1;
  /// LayerScale: y is multiplied by a learned [dim], which starts at this.
  std::optional<double> layer_scale{};
};

/// Where one sublayer, of any kind, departs from its stack's options.
struct SublayerOverrides {
  std::optional<double> layer_dropout{};
  std::optional<Dim> shift_tokens{};
};

struct SublayerOptions {
  /// The order of "Pay Attention when Required": about one sublayer in so many is attention, and
  /// those come early. 0 is the usual order.
  Dim par_ratio = 0;
  /// Token shift: equal shares of the channels of each branch's input come from the token itself
  /// and from each of so many before it, and in an Encoder after it too. Padding gives zeros.
  Dim shift_tokens = 0;
  /// In training, each cross-attention sublayer hides this share of the context's remaining
  /// tokens, from itself and from the later ones. At least one stays.
  double context_dropout = 0;
  /// There are none, or one for each sublayer.
  std::vector<SublayerOverrides> each{};
};

}  // namespace reel::nn
