#pragma once

#include <span>
#include <vector>

#include "autograd/node.hpp"
#include "core/function_ref.hpp"

namespace reel::detail {

/// A Backward refers to this, which is one node's turn in a backward pass.
struct NodeRun {
  struct Input {
    /// The input's gradient joins this sum, which is null if nobody wants it.
    Tensor* total = nullptr;
    bool answered = false;
  };

  const std::shared_ptr<Node>& node;
  /// Each output has one.
  std::span<const Tensor> gradients;
  std::span<Input> inputs;
  bool keep_graph;
};

/// Runs the node's rule, and then releases what it saved unless the graph is kept.
void run_rule(NodeRun& run);

/// Throws unless the node still has what it saved, unchanged.
void check_saved(const Node& node);

/// Adds the gradient to `total`, in place where nobody could tell. `total` may be undefined.
void add_to(Tensor& total, Tensor gradient);

// reel's own rules may call these beside Backward's methods.

/// Gives an input no gradient, on purpose.
void skip(Backward& b, Dim input);

/// Returns the input's contiguous gradient so far, for the rule to add into instead of calling
/// `set`. It is undefined if there is none yet, or it may not be written to.
Tensor running_total(Backward& b, Dim input);

/// Says whether the rule may overwrite a saved tensor, as nothing else will ever read it. If so,
/// the node counts as released from then on.
bool claim_saved(const Backward& b, Dim index);

/// A fused op whose kernel cannot serve has this rule, which differentiates the op's composition.
/// The op must have saved its inputs first, in order.
void differentiate(Backward& b, FunctionRef<Tensor(const std::vector<Tensor>&)> composition);

}  // namespace reel::detail
