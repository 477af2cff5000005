#pragma once

#include "reel/key.hpp"
#include "reel/tensor.hpp"
#include "reel/token_draw.hpp"

// Element i of a draw depends only on the key and on i. One key gives the same values in f32 and
// f64, up to rounding.
namespace reel {

/// Uniform in [0, 1).
Tensor uniform(Key key, const Shape& shape, const TensorOptions& options = {}, Where where = {});

/// Normal, with mean 0 and variance 1.
Tensor normal(Key key, const Shape& shape, const TensorOptions& options = {}, Where where = {});

/// i64, uniform in [low, high).
Tensor randint(Key key, const Shape& shape, Dim low, Dim high, Device device = cpu(),
               Where where = {});

/// bool, true with probability p.
Tensor bernoulli(Key key, const Shape& shape, double p, Device device = cpu(), Where where = {});

/// The i64 numbers 0 to count - 1, shuffled.
Tensor permutation(Key key, Dim count, Device device = cpu(), Where where = {});

/// One i64 class for each row of logits [..., classes], with probabilities softmax(logits).
Tensor categorical(Key key, const Tensor& logits, Where where = {});

/// An i64 token for each row of logits [rows, vocab], each by its own rules, without waiting for
/// the device. A row that holds NaN or infinity, or forbids every token, gives -1.
Tensor draw_tokens(const Tensor& logits, const std::vector<TokenDraw>& draws, Where where = {});

/// Zeroes each element with probability p and scales the rest by 1 / (1 - p).
/// With p = 0 it returns x itself. Throws unless p is in [0, 1].
Tensor dropout(Key key, const Tensor& x, double p, Where where = {});

}  // namespace reel
