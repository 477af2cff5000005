#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/tensor_impl.hpp"
#include "reel/extend.hpp"

namespace reel::detail {

class Recomputation;

/// A tensor that a rule will read is kept apart from its place on the tape, so that a node can save
/// its own output without owning itself.
struct Saved {
  Tensor values{};
  Edge edge{};
  Dim version = 0;
  /// A checkpoint has let the values go, and will compute them again.
  bool dropped = false;
};

/// A Node is one op on the tape. Its results own it, and it owns the nodes of its inputs.
struct Node {
  struct Output {
    Shape shape;
    TensorOptions options;
  };

  /// Later nodes have higher numbers.
  std::uint64_t number = 0;
  Site site;
  /// An input that needs no gradient has an edge with no node.
  std::vector<Edge> inputs;
  std::vector<Output> outputs;

  /// The tensors that the op listed come first, and from `first_saved_output` on its outputs.
  std::vector<Saved> saved;
  std::size_t first_saved_output = 0;
  bool released = false;
  /// Backward multiplies as forward did, wherever it is called from.
  bool bf16_products = false;
  std::shared_ptr<Recomputation> recomputation;

  /// A variable's node has none.
  void (*rule)(const void* closure, Backward& backward) = nullptr;
  std::vector<std::max_align_t> closure;

  Node* next_to_destroy = nullptr;

  bool is_variable() const { return rule == nullptr; }
};

/// The node gets the next number. However long the chain behind it, destroying it is a loop.
std::shared_ptr<Node> make_node(const Frame& frame);

/// Says how many nodes exist, on all threads.
Dim live_nodes();

/// Returns x's place on the tape, or none if it is a constant or frozen.
inline Edge edge_of(const Tensor& x) { return x.requires_grad() ? impl(x).edge : Edge{}; }

/// Returns a tensor with x's memory, at `edge`.
Tensor attached(const Tensor& x, Edge edge);

/// Returns x behind a node of its own, which tells it apart from any other use of x.
Tensor identity(const Tensor& x);

}  // namespace reel::detail
