#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "reel/io.hpp"

namespace reel {

namespace optim {
class Optimizer;
}

/// What training changes in place: `{model.state(), {&adam}}`.
struct TrainingState {
  NamedTensors model{};
  /// Told apart by their order.
  std::vector<optim::Optimizer*> optimizers{};
};

/// How far a run has come.
struct RunPosition {
  /// The number of steps done.
  Dim step = 0;
  // Whatever else the run needs to go on, such as its place in the data or its best loss.
  Metadata values{};
  NamedTensors tensors{};
};

struct Restored {
  /// Empty if the folder has no checkpoint, and then nothing was changed.
  std::optional<RunPosition> position{};
  /// For each newer checkpoint that was passed over, a message that names it and its damage.
  std::vector<std::string> damaged{};
};

struct CheckpointFolderOptions {
  /// What makes this run this run, such as its seed and sizes. A folder whose checkpoints have
  /// another identity is neither restored from nor saved to.
  Metadata identity{};
  /// How many of the newest checkpoints stay.
  Dim keep = 2;
};

/// The checkpoints of one training run. Each is one safetensors file, in which the model's tensors
/// have their own names. One process at a time may save to a folder, and any number may restore.
class CheckpointFolder {
 public:
  /// The folder is made by the first save.
  explicit CheckpointFolder(std::string path, CheckpointFolderOptions options = {},
                            Where where = {});
  // Moving copies, so that no folder is ever without its path.
  CheckpointFolder(const CheckpointFolder&) = default;
  CheckpointFolder& operator=(const CheckpointFolder&) = default;

  /// Adds a checkpoint, and removes the oldest only once it is safely on disk. If that fails, the
  /// others stay as they were. Throws if the folder has a whole checkpoint of a later step.
  void save(const TrainingState& state, const RunPosition& position, Where where = {});

  /// Writes the newest whole checkpoint into `state`, all or nothing. Throws if it does not fit
  /// `state`, or if there are checkpoints and all are damaged.
  Restored restore(const TrainingState& state, Where where = {});

  /// The paths of the checkpoints, whole or not, oldest first.
  std::vector<std::string> files(Where where = {}) const;

 private:
  void require_ours(Dim step);
  void remove_old(Dim step);

  std::string path_;
  CheckpointFolderOptions options_;
  /// The steps of those found damaged, which the next save sets aside.
  std::set<Dim> damaged_;
  /// The step of the checkpoint that was last saved or restored.
  std::optional<Dim> trusted_;
};

}  // namespace reel
