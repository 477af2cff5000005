#pragma once

#include <memory>

#include "reel/tensor.hpp"

// KV caches are values: a copy continues on its own, and shares memory only until it is extended.
namespace reel::nn {

/// The keys and values that one attention layer has seen, each [..., kv_heads, length, width].
class KeyValues {
 public:
  Dim length() const { return buffers_ ? length_ : 0; }
  /// These are not defined until something has been appended.
  Tensor keys() const;
  Tensor values() const;

  /// Writes into spare capacity, which doubles when it runs out. With `differentiable` it
  /// concatenates instead, so that gradients reach every earlier call.
  void append(const Tensor& keys, const Tensor& values, bool differentiable, Where where = {});

  /// Row i along the first axis becomes the old row `rows[i]`.
  void reorder(const Tensor& rows, Where where = {});

 private:
  struct Buffers;
  std::shared_ptr<Buffers> buffers_;
  Dim length_ = 0;
};

namespace detail {
struct History;
}

/// What a Decoder remembers between calls, so that each call need bring only the new tokens.
/// A call that throws leaves it as it was.
class Cache {
 public:
  /// The tokens seen so far, padding included.
  Dim length() const;

  /// Row i of the batch becomes the old row `rows[i]`, for i64 `rows`. Rows may repeat or be
  /// left out, as beams need.
  void reorder(const Tensor& rows, Where where = {});

 private:
  friend class Stack;

  std::shared_ptr<const detail::History> history_;
};

}  // namespace reel::nn
