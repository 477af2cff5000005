#pragma once

#include <optional>

#include "reel/shape.hpp"

// The rarer forms of attention and of the feed-forward layer. All are off by default.
namespace reel::nn {

/// Cosine attention: query and key heads are scaled to length 1, and the scores' scale defaults
/// to 10.
struct CosineOptions {
  /// A head is cut into so many equal groups of channels, each of which gets length 1.
  Dim groups = 1;
  /// Queries and keys are then multiplied by a learned [head_dim] each, which starts at 1.
  bool learned_scale = false;
};

/// An Engine refuses the first four. Talking heads and top-k give up the fused kernel.
struct AttentionVariants {
  /// Two learned [heads, heads] matrices mix the heads: the scores before any bias is added, and
  /// the weights after dropout.
  bool talking_heads = false;
  /// A query keeps only so many of the best scores that it may see, and those that tie. 0 is all.
  Dim top_k = 0;
  /// So many learned keys and values (persistent memory) stand before each sequence's own. They
  /// are not rotated and no mask hides them, but a window or a position bias counts them as tokens.
  Dim learned_keys = 0;
  /// Every query also sees a key and a value of zeros, so that its weights may sum to less than 1.
  bool zero_key = false;

  std::optional<CosineOptions> cosine{};
  /// The values are the projected keys, before any norm or rotation.
  bool shared_kv = false;

  /// Each head's result is multiplied by 1 + relation(query input), as in the TP-Transformer.
  bool tensor_product = false;
  /// Each head's result is multiplied by a learned number, which starts at 1, as in NormFormer.
  bool head_scale = false;
  /// The heads' results are multiplied by sigmoid(value_gate(query input)), as in AlphaFold 2.
  /// The gate's weight starts at 0 and its bias at 1.
  bool gate_values = false;
  /// Attention on attention: the result is output(h) * sigmoid(output_gate(h)).
  bool gate_output = false;
  /// The output projection starts at 0.
  bool zero_init_output = false;
  /// The keys have no bias, whatever the other projections have, as in Whisper.
  bool unbiased_keys = false;
};

/// The first two give up the fused kernel.
struct FeedForwardVariants {
  /// The hidden vector of a `glu` is multiplied by a learned vector, which starts at 1.
  bool glu_multiplier = false;
  /// A LayerNorm follows the activation, as in NormFormer.
  bool hidden_norm = false;
  /// The last projection starts at 0.
  bool zero_init_output = false;
};

}  // namespace reel::nn
