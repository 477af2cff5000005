#pragma once

#include <string>
#include <vector>

#include "reel/gradients.hpp"
#include "reel/named_tensors.hpp"

namespace reel::optim {

/// Parameters that share their options.
template <class Options>
struct Group {
  NamedTensors parameters{};
  Options options{};
};

/// What all optimizers share. A parameter listed twice in a group is updated once, and one listed
/// in two groups is refused.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates each parameter that has a gradient, at its group's learning rate times
  /// `rate_factor`, which is what a schedule returns. The others and their state do not move.
  /// Throws, changing nothing, if a gradient is not finite or none is for these parameters.
  /// Nor does anything change if memory runs out, or the rule throws, part of the way through.
  void step(const Gradients& gradients, double rate_factor = 1, Where where = {});

  /// Handles to the step count and buffers of each parameter that is not frozen, named
  /// "<parameter>.<buffer>". Save them, and `assign` to them to resume. A name that an earlier
  /// group has too starts with "group<index>.".
  NamedTensors state();

 protected:
  /// One parameter's part of a step.
  struct Update {
    std::size_t group;
    const Tensor& parameter;
    /// The true gradient is this times the scalar `scale`, if that is defined.
    const Tensor& unscaled_gradient;
    const Tensor& scale;
    const std::vector<Tensor>& buffers;
    /// Counted from 1, for this parameter.
    Dim step;
    double rate_factor;

    /// The true gradient plus weight_decay * parameter.
    Tensor full_gradient(double weight_decay = 0) const;
  };

  Optimizer() = default;
  /// `step` and `state` then throw on `other`.
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;

  /// Adds the next group. Each of its parameters gets the named buffers, as zeros in its shape.
  void add_group(const NamedTensors& parameters, const std::vector<std::string>& buffers);

 private:
  struct Slot {
    std::string name;
    Tensor parameter;
    std::size_t group = 0;
    Tensor steps{};
    std::vector<Tensor> buffers{};
  };

  /// Writes the parameter and its buffers. Nothing is recorded while it runs.
  virtual void apply(const Update& update) const = 0;
  /// Calls `apply` for each, unless the rule gains from taking several at once.
  virtual void apply_all(const std::vector<Update>& updates) const;
  /// Whether `apply_all`, on such parameters, throws only before its first write. It is then given
  /// contiguous gradients, and scales on their devices. Otherwise `step` first copies what it would
  /// have to put back.
  virtual bool cannot_fail(const Tensor& /*parameter*/) const { return false; }
  /// The first value of a parameter's buffer, if zeros in the parameter's shape will not do. A
  /// buffer that the parameter does without is undefined.
  virtual Tensor new_buffer(std::size_t group, std::size_t index, const Tensor& parameter) const;
  void apply_or_undo(const std::vector<Update>& risky, const std::vector<Update>& safe) const;
  void allocate(Slot& slot) const;

  std::vector<Slot> slots_;
  std::vector<std::vector<std::string>> buffer_names_;
  bool is_moved_from_ = false;
};

}  // namespace reel::optim
