#pragma once

#include <string>

#include "reel/checkpoint_folder.hpp"

// One checkpoint, as a safetensors file. docs/reliability.md gives the format.
namespace reel::detail {

/// Handles to all that `state` holds, under the names that it has in a file.
NamedTensors tensors_of(const TrainingState& state);

/// Throws if `saved` has the state of an optimizer that `state` lacks.
void require_optimizers(const NamedTensors& saved, const TrainingState& state);

struct CheckpointFile {
  NamedTensors state{};
  RunPosition position{};
  Metadata identity{};
  /// If this says what is wrong with the file, the rest is empty.
  std::string damage{};
};

void write_checkpoint(const std::string& path, const NamedTensors& state,
                      const RunPosition& position, const Metadata& identity);

/// Throws for what is no fault of the file's: a lack of memory or permission, or a newer format.
CheckpointFile read_checkpoint(const std::string& path, Dim step);

}  // namespace reel::detail
