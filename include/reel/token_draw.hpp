#pragma once

#include "reel/key.hpp"
#include "reel/shape.hpp"

namespace reel {

/// How one token is drawn from a row of logits. The rules apply in this order.
struct TokenDraw {
  Key key{0};
  /// Divides the logits. 0 is greedy: the first of the likeliest tokens.
  double temperature = 1;
  /// Keep only this many of the likeliest tokens. 0 keeps all.
  Dim top_k = 0;
  /// Keep the fewest likeliest tokens whose probabilities reach this sum.
  double top_p = 1;
  /// Keep the tokens that have at least this share of the likeliest one's probability.
  double min_p = 0;
};

}  // namespace reel
