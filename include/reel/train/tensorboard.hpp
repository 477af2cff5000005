#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel::train {

/// Writes scalars to an event file, for `tensorboard --logdir FOLDER`.
class TensorBoard {
 public:
  /// Makes the folder, and starts a new file in it. TensorBoard forgets what the older files have
  /// from `first_step` on, so a resumed run shows each step once.
  explicit TensorBoard(const std::string& folder, Dim first_step = 0, Where where = {});

  /// The value is stored as f32, and is in the file when this returns.
  void add(const std::string& name, Dim step, double value, Where where = {});

 private:
  void write_event(Dim step, const std::string& fields);

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace reel::train
