#pragma once

#include <memory>

#include "reel/named_tensors.hpp"

namespace reel {

/// The plain mean of several versions of a model, such as its last checkpoints. It holds one sum
/// in f64, however many are added.
class Average {
 public:
  /// Throws, adding nothing, unless the names, shapes and dtypes are those of the first version.
  void add(const NamedTensors& version, Where where = {});

  /// In the versions' dtypes. A tensor that is not floating is the last version's.
  /// Throws if none was added.
  NamedTensors mean(Where where = {}) const;

 private:
  struct Sums;
  /// Null until a version is added, and after a move.
  std::shared_ptr<const Sums> sums_;
};

}  // namespace reel
