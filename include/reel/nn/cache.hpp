#pragma once

#include <memory>

#include "reel/ops/paged_attention.hpp"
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

/// An Engine's paged KV cache, as a model sees it during one step. The batch is one row, in which
/// the new tokens of several texts lie end to end.
class PagedStep {
 public:
  /// Appends k and v [1, kv_heads, n, width] to their texts, and returns the attention of
  /// q [1, heads, n, d] to those. If it is not causal, k and v are of the contexts that are new in
  /// this step. A model must call it for the same layers in the same order in every step.
  virtual Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v,
                        const PagedAttentionOptions& options) = 0;

  /// The most tokens that any of the texts has, with its new ones.
  virtual Dim longest() const = 0;
  /// i64 [n], for positions whose encoding changes once a text is longer than `threshold`: the
  /// length of each token's text when it was first read. With `rereads`, a text that passes the
  /// threshold is read again.
  virtual Tensor text_lengths(Dim threshold, bool rereads) = 0;

 protected:
  ~PagedStep() = default;
};

}  // namespace reel::nn
