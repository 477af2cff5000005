#pragma once

#include <memory>
#include <vector>

#include "reel/nn/cache.hpp"
#include "reel/nn/module.hpp"
#include "reel/nn/stack_options.hpp"

namespace reel::nn {

/// What a stack computed on its way.
struct Trace {
  /// The input of each sublayer, then the last one's output, before the final norm.
  std::vector<Tensor> hidden{};
  /// Each sublayer's attention weights [batch, heads, n, m]; undefined for a feed-forward
  /// sublayer and for one that layer dropout skipped.
  std::vector<Tensor> attention{};
};

/// What self-attention remembers of an earlier segment, as in Transformer-XL. Its tokens stand just
/// before the new ones, and give keys and values without passing the sublayer's norm.
struct Memories {
  /// One [batch, length, dim] for each self-attention sublayer. The lengths may differ, and an
  /// undefined tensor is no memory.
  std::vector<Tensor> hidden{};
  /// Optional: bool [batch, the longest length], false at padding.
  Tensor mask{};
};

/// All are optional. In a mask, true means real or allowed. With a cache, `mask` and
/// `positions` are for the n new tokens alone, and m counts the cached tokens and the longest
/// memory too.
struct StackInputs {
  /// bool [batch, n]. Padding is seen by no query.
  Tensor mask{};
  /// bool [n, m], [batch, n, m] or [batch, heads, n, m]: the keys that each query may see.
  Tensor allow{};
  /// i64 [n] or [batch, n]. The default counts on from the cache's length.
  Tensor positions{};
  /// [batch, length, context_dim], for cross-attention, with its bool mask [batch, length].
  /// A cache keeps both from its first call, and later calls read neither.
  Tensor context{};
  Tensor context_mask{};
  /// Only a Decoder takes a cache.
  Cache* cache = nullptr;
  Trace* trace = nullptr;
  /// i64 [sequences + 1], from 0 to n: each row is sequences laid end to end, which start at these
  /// tokens and do not see each other. The default positions start again in each. Not with a cache.
  Tensor boundaries{};
  /// i64 [k]. Only these tokens' outputs are returned, as [batch, k, dim], and the last layer
  /// spares the work on the others.
  Tensor rows{};
  /// An Engine sets this, with `positions`, `rows` and any context. Pass them all on.
  PagedStep* paged = nullptr;
  /// A cache keeps those of its first call, and later calls do not read theirs. Not with
  /// `boundaries`, or in an Engine.
  Memories memories{};
  /// This receives the call's own tokens as memories for the next segment, cut from the tape.
  Memories* next_memories = nullptr;
  /// The context has the same `boundaries`, and each sequence attends to its own part of it.
  bool context_is_packed = false;
};

/// Residual sublayers of attention and feed-forward: what Encoder and Decoder share.
class Stack : public Module {
 public:
  /// Maps [batch, n, dim] to the same shape.
  Tensor operator()(const Tensor& x, const Pass& pass, const StackInputs& inputs = {},
                    Where where = {}) const;

  /// The options have every default filled in.
  const StackOptions& options() const&;
  StackOptions options() const&& { return options(); }

 protected:
  Stack(Stack&&) = default;
  Stack& operator=(Stack&&) = default;
  ~Stack() = default;

 private:
  friend class Encoder;
  friend class Decoder;
  struct Layers;

  /// Throws if options contradict each other.
  Stack(const Scope& scope, const StackOptions& options, bool causal, Where where);

  /// Checks a call, and returns what its cache holds.
  detail::History history_before(const Tensor& x, const Pass& pass,
                                 const StackInputs& inputs) const;

  std::shared_ptr<const Layers> layers_;
};

/// A stack in which every token sees every other.
class Encoder final : public Stack {
 public:
  Encoder(const Scope& scope, const StackOptions& options, Where where = {})
      : Stack(scope, options, false, where) {}
};

/// A stack in which no token sees a later one.
class Decoder final : public Stack {
 public:
  Decoder(const Scope& scope, const StackOptions& options, Where where = {})
      : Stack(scope, options, true, where) {}
};

}  // namespace reel::nn
