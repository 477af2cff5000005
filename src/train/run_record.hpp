#pragma once

#include <set>

#include "reel/train/run.hpp"

namespace reel::detail {

enum class RunState {
  under_way,
  /// Finished, unless it is given more steps.
  out_of_steps,
  /// Finished by early stopping or by its program.
  ended
};

/// What a Run keeps in a checkpoint beside the model and the optimizers. docs/runs.md gives the
/// format.
struct RunRecord {
  bool is_finished() const { return state != RunState::under_way; }

  Dim step = 0;
  RunState state = RunState::under_way;
  double seconds = 0;
  train::Metrics metrics{};
  std::optional<train::Level> level{};
  /// The names in the folder that are the run's to overwrite. Version 1's examples kept no list.
  std::optional<std::set<std::string>> outputs{};
};

using RunVariables = std::map<std::string, train::Variable>;

RunPosition to_position(const RunRecord& record, const RunVariables& variables);
/// Also writes the variables.
RunRecord from_position(const RunPosition& position, const RunVariables& variables);

}  // namespace reel::detail
