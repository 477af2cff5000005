#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reel/gradients.hpp"
#include "reel/named_tensors.hpp"
#include "reel/tensor.hpp"

namespace reel {

/// A tensor that shares x's memory and starts a graph: ops on it are recorded.
/// One of a storage dtype, such as bf16, is frozen for good.
Tensor variable(const Tensor& x, Where where = {});

/// A tensor that shares x's memory and is cut from the graph.
Tensor detach(const Tensor& x, Where where = {});

/// A frozen variable gets no gradient, and nothing is saved for its sake.
/// Throws unless x came from `variable` or is a parameter.
void freeze(const Tensor& x, Where where = {});
void unfreeze(const Tensor& x, Where where = {});

/// x, with a note that `parameters` were left out on purpose, as by layer dropout.
/// `backward` then gives them no gradient instead of throwing.
Tensor mark_skipped(const Tensor& x, const NamedTensors& parameters, Where where = {});

struct BackwardOptions {
  /// The gradient of the result, in its shape. Needed unless the result has one element.
  Tensor seed{};
  /// Keep the saved tensors, so that the graph can be differentiated again.
  bool keep_graph = false;
  /// Record the backward pass itself, for higher derivatives. Keeps the graph too.
  bool record = false;
  /// Give no gradient to a tensor that the result does not depend on, instead of throwing.
  bool allow_unused = false;
  /// Add into these gradients, with no second copy. They are also returned.
  Gradients* into = nullptr;
  /// Called for each requested tensor as soon as its gradient is complete.
  std::function<void(const Tensor& x, const Tensor& gradient)> on_final{};
};

/// The gradients of `result` with respect to `parameters`. Frozen ones are passed over.
/// Throws, before any work, if one is unused, if a saved tensor has been written to, or if an
/// earlier call has released the graph.
Gradients backward(const Tensor& result, const NamedTensors& parameters,
                   const BackwardOptions& options = {}, Where where = {});
/// The same for plain tensors, which may be variables or results of ops.
Gradients backward(const Tensor& result, const std::vector<Tensor>& inputs,
                   const BackwardOptions& options = {}, Where where = {});

/// Calls `block` and keeps none of the tensors that it computes for backward, which calls it
/// again instead. It must do the same both times, and what it refers to must live until then.
/// For a block that takes a Pass, use nn::checkpoint.
Tensor checkpoint(std::function<Tensor()> block, Where where = {});

/// The tape behind `result` in Graphviz's language. `names` label the variables.
std::string to_graphviz(const Tensor& result, const NamedTensors& names = {}, Where where = {});

}  // namespace reel
