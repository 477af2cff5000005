#pragma once

#include <functional>
#include <iosfwd>
#include <string>

// The verbs of the `reel` command, which the `pretrained` example runs too.
namespace cli {

/// What a verb needs of a model.
enum class Parts { all, tokenizer };

/// The ways in which the two programs differ.
struct Frontend {
  std::string name{};
  std::string about{};
  /// Gets the progress of training.
  std::ostream* training_progress = nullptr;
  /// Gets the progress of other work.
  std::ostream* progress = nullptr;
  /// Whether weights are mapped from their files instead of copied.
  bool maps_weights = false;
  /// From a path, or a name on the hub and its revision, to a path. With none, only paths will do.
  std::function<std::string(const std::string& model, const std::string& revision, Parts)> fetch{};
};

/// Runs the verb that the arguments name, and returns the exit status.
int run_command(const Frontend& frontend, int argc, char** argv);

}  // namespace cli
