#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reel/nn/layer_variants.hpp"
#include "reel/nn/stack_variants.hpp"
#include "reel/ops/activations.hpp"
#include "reel/ops/positions.hpp"
#include "reel/shape.hpp"

namespace reel::nn {

/// How self-attention learns where tokens are. `relative` is T5's table of biases, and
/// `dynamic` a small network that gives a bias for each distance.
enum class Positions { none, rotary, alibi, relative, dynamic };

/// LayerNorm, RMSNorm or ScaleNorm.
enum class Norm { layer, rms, scale };

/// pre: x + f(norm(x)). post: norm(x + f(x)). sandwich: x + output_norm(f(norm(x))).
/// All but post also end the stack with a norm.
enum class NormPosition { pre, post, sandwich };

/// How attention's scores are scaled and soft-capped, as in reel::AttentionOptions.
struct ScoreOptions {
  std::optional<double> scale{};  ///< 1 / sqrt(head_dim)
  double soft_cap = 0;
};

struct NormWeightOptions {
  /// Every RMSNorm multiplies by 1 + weight, as in Gemma.
  bool zero_centered = false;
  /// If not, the sublayers' norms and the final one have no weight.
  bool learned = true;
};

/// Where one self-attention sublayer departs from its stack's options.
struct AttentionOverrides {
  std::optional<double> scale{};
  /// False leaves the stack's rotary positions out of this sublayer (NoPE).
  bool rotary = true;
  std::optional<double> rotary_base{};
  std::optional<RotaryScaling> rotary_scaling{};
  /// False leaves out the sublayer's norm, as in ModernBERT's first.
  bool norm = true;
  std::optional<double> branch_dropout{};
};

/// With a count above 0, each feed-forward sublayer is a MixtureOfExperts, whose experts have the
/// stack's feed-forward options. The other fields are those of MixtureOfExpertsOptions.
struct ExpertOptions {
  Dim count = 0;
  Dim top_k = 2;
  std::optional<bool> normalize{};
  double balance_weight = 0.01;
};

/// The first three sizes are required. Any other size of 0 takes the default beside it.
struct StackOptions {
  Dim dim = 0;
  Dim depth = 0;
  Dim heads = 0;

  // Attention.
  Dim head_dim = 0;        ///< dim / heads, rounded down
  Dim value_head_dim = 0;  ///< head_dim
  Dim kv_heads = 0;        ///< heads
  bool attention_bias = false;
  std::optional<bool> attention_output_bias{};  ///< attention_bias
  bool qk_norm = false;  ///< an RMSNorm over each query and key head, before rotary
  Dim window = 0;        ///< self-attention sees only tokens less than this far away: no limit
  /// Each self-attention sublayer may have its own sliding window, in place of `window`.
  std::vector<Dim> windows{};

  // Positions, in self-attention only.
  Positions positions = Positions::none;
  double rotary_base = 10000;
  Dim rotary_dims = 0;  ///< head_dim
  RotaryScaling rotary_scaling{};
  Dim relative_buckets = 32;
  Dim relative_max_distance = 128;

  // Feed-forward.
  Dim ff_dim = 0;                          ///< 4 * dim
  std::optional<Activation> activation{};  ///< gelu, or relu in a Transformer
  bool glu = false;
  bool ff_bias = true;

  // Normalisation.
  Norm norm = Norm::layer;
  std::optional<NormPosition> norm_position{};  ///< pre, or post in a Transformer
  bool norm_bias = true;                        ///< for LayerNorm only
  double norm_eps = 1e-5;

  // The order of sublayers: a is self-attention, c cross-attention and f feed-forward.
  // By default it is "af", `depth` times.
  bool cross_attend = false;  ///< "acf"
  Dim context_dim = 0;        ///< dim
  bool only_cross = false;    ///< "cf"
  bool macaron = false;       ///< one more f first, and every f counts half
  /// Reorders sublayers: this many a's first and f's last, in place of as many blocks.
  /// Sandwich normalisation is `norm_position`.
  Dim sandwich_coef = 0;
  std::string custom_layers{};  ///< the whole order, such as "aaff"

  // Add each attention sublayer's scores to those of the next of its kind.
  bool residual_attn = false;
  bool cross_residual_attn = false;

  // In training only.
  double attention_dropout = 0;  ///< on the attention weights
  double ff_dropout = 0;         ///< on the feed-forward's hidden vector
  double branch_dropout = 0;     ///< on each branch's output, before the residual
  double layer_dropout = 0;      ///< skips a whole sublayer, for the whole batch
  /// Gradient checkpointing runs each sublayer again in backward, and keeps no intermediates.
  bool checkpoint = false;

  ScoreOptions scores{};
  NormWeightOptions norm_weights{};
  /// There are none, or one for each self-attention sublayer.
  std::vector<AttentionOverrides> per_layer{};

  // The rarer options. Those of `attention` are for cross-attention too.
  AttentionVariants attention{};
  FeedForwardVariants feed_forward{};
  PositionVariants position_variants{};
  ResidualOptions residual{};
  SublayerOptions sublayers{};

  ExpertOptions experts{};
};

}  // namespace reel::nn
