#pragma once

#include <functional>
#include <vector>

#include "autograd/node.hpp"

namespace reel::detail {

/// A Capture holds what one run of a checkpointed block recorded and read.
struct Capture {
  /// Notes those of an op's inputs that are older than the block.
  void watch(const std::vector<Tensor>& op_inputs);
  bool made(const Tensor& x) const { return impl(x).storage->serial > first_serial; }

  std::uint64_t first_serial = Storage::next_serial();
  std::vector<std::shared_ptr<Node>> nodes;
  std::vector<Saved> inputs;
  double fingerprint = 0;
  bool is_rerun = false;
};

/// While it lives, this thread's ops report to `capture`, or to none.
class CaptureGuard {
 public:
  explicit CaptureGuard(Capture* capture);
  CaptureGuard(const CaptureGuard&) = delete;
  CaptureGuard& operator=(const CaptureGuard&) = delete;
  ~CaptureGuard();

 private:
  Capture* previous_;
};

/// A checkpointed block keeps its nodes and lets go of the tensors that they saved. When backward
/// needs one, the block runs again, and each new node hands its tensors to its earlier twin.
class Recomputation {
 public:
  Recomputation(std::function<Tensor()> block, const Capture& first_run);

  /// Throws if the block would no longer compute the same.
  void check_inputs() const;
  /// Makes sure that `node` has its saved tensors.
  void restore(const Node& node) const;

 private:
  std::function<Tensor()> block_;
  std::vector<std::weak_ptr<Node>> nodes_;
  std::vector<Saved> inputs_;
  double fingerprint_;
  bool fusion_;
  bool bf16_products_;
  bool batch_invariant_;
  bool exact_products_;
};

}  // namespace reel::detail
