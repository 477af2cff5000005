#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "reel/tensor.hpp"

// For writing an op with a derivative of its own. reel's ops use the same `record`.
namespace reel {

namespace detail {
struct NodeRun;
}

/// What a derivative rule reads and writes.
class Backward {
 public:
  /// The gradient of an output. It is zeros for one that the loss did not use.
  Tensor grad(Dim output = 0) const;
  /// One of Recording::saved.
  Tensor saved(Dim index) const;
  /// An output, if Recording::save_output was set.
  Tensor output(Dim index = 0) const;

  /// Whether anyone wants this input's gradient. A rule must `set` each input that is needed.
  bool needs(Dim input) const;
  const Shape& input_shape(Dim input) const;
  /// Gives an input its gradient. Axes along which the input was broadcast are summed here.
  void set(Dim input, Tensor gradient);

 private:
  friend struct detail::Access;
  explicit Backward(detail::NodeRun& run) : run_(&run) {}
  detail::NodeRun* run_;
};

struct Recording {
  /// The tensors that the result depends on. Undefined ones keep their place in the numbering.
  std::vector<Tensor> inputs{};
  /// The tensors that the rule reads. Backward throws if one has been written to since.
  std::vector<Tensor> saved{};
  bool save_output = false;
};

namespace detail {

/// A rule with its type erased. `record` copies the closure.
struct Rule {
  void (*call)(const void* closure, Backward& backward);
  const void* closure;
  std::size_t size;
};

template <class Closure>
Rule erase(const Closure& closure) {
  static_assert(std::is_trivially_destructible_v<Closure>,
                "a rule cannot capture a Tensor: list it in Recording::saved");
  static_assert(std::is_trivially_copy_constructible_v<Closure> &&
                alignof(Closure) <= alignof(std::max_align_t));
  return {[](const void* self, Backward& b) { (*static_cast<const Closure*>(self))(b); }, &closure,
          std::is_empty_v<Closure> ? 0 : sizeof(Closure)};
}

void record(const Frame& frame, std::span<Tensor> outputs, const Recording& recording, Rule rule);

}  // namespace detail

/// Returns `output`, on the tape if any input requires a gradient. `rule(Backward&)` is its
/// derivative; it may capture plain values by copy. Written in ops, it has derivatives itself.
template <class Rule>
Tensor record(const Frame& frame, Tensor output, const Recording& recording, const Rule& rule) {
  detail::record(frame, {&output, 1}, recording, detail::erase(rule));
  return output;
}

/// The same for an op with several outputs.
template <class Rule>
std::vector<Tensor> record(const Frame& frame, std::vector<Tensor> outputs,
                           const Recording& recording, const Rule& rule) {
  detail::record(frame, outputs, recording, detail::erase(rule));
  return outputs;
}

/// A contiguous tensor whose values are not set.
Tensor empty(const Shape& shape, const TensorOptions& options = {}, Where where = {});

namespace detail {
// Without constraints, for the reason given in Tensor.
template <class T>
std::span<const T> readable_memory(const Tensor& x, Where where);
template <class T>
std::span<T> writable_memory(const Tensor& x, Where where);
}  // namespace detail

/// The memory of a contiguous CPU tensor of T, valid while the tensor lives. The tape cannot
/// follow it, so this throws in a rule whose own derivative is wanted.
template <Element T>
std::span<const T> read_host(const Tensor& x REEL_LIFETIMEBOUND, Where where = {}) {
  return detail::readable_memory<T>(x, where);
}

/// The same for writing, which counts as a change to x.
template <Element T>
std::span<T> write_host(const Tensor& x REEL_LIFETIMEBOUND, Where where = {}) {
  return detail::writable_memory<T>(x, where);
}

}  // namespace reel
