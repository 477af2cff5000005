#include "autograd/node.hpp"

#include <atomic>

namespace reel::detail {
namespace {

std::atomic<std::uint64_t> made{0};
std::atomic<std::uint64_t> destroyed{0};

/// Deleting a node drops its inputs' nodes, which come back here and wait their turn.
void destroy(Node* node) {
  thread_local Node* waiting = nullptr;
  thread_local bool draining = false;
  node->next_to_destroy = waiting;
  waiting = node;
  if (draining) return;
  draining = true;
  while (waiting != nullptr) {
    const Node* next = waiting;
    waiting = next->next_to_destroy;
    delete next;
    destroyed.fetch_add(1, std::memory_order_relaxed);
  }
  draining = false;
}

}  // namespace

std::shared_ptr<Node> make_node(const Frame& frame) {
  Node* node = new Node;
  node->number = made.fetch_add(1, std::memory_order_relaxed);
  node->site = Access::site(frame);
  return {node, destroy};
}

Dim live_nodes() { return static_cast<Dim>(made - destroyed); }

Tensor attached(const Tensor& x, Edge edge) {
  Tensor y = alias(x);
  impl(y).edge = std::move(edge);
  return y;
}

Tensor identity(const Tensor& x) {
  const Frame frame("identity", {});
  return reel::record(frame, alias(x), {.inputs = {x}}, [](Backward& b) { b.set(0, b.grad()); });
}

}  // namespace reel::detail
