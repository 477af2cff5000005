#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "reel/checkpoint_folder.hpp"
#include "reel/train/metrics.hpp"
#include "reel/train/progress.hpp"
#include "reel/train/signals.hpp"

namespace reel::train {

/// What `Run::keep_best` goes by.
struct BestOptions {
  /// The name that its scores are logged under, such as "validation loss".
  std::string metric{};
  bool higher_is_better = false;
  /// Early stopping: the run ends after so many scores in a row that are not the best. 0 is never.
  Dim patience = 0;
};

/// A variable of the program's own, which is read at each save and written on resuming.
using Variable = std::variant<Dim*, double*, std::string*, Tensor*>;

struct RunOptions {
  /// A run that has taken all its steps goes on when it is given more.
  Dim steps = 0;
  /// Each setting that changes the result, `steps` too if the schedule depends on it, and a
  /// `fingerprint` of the data. A folder that holds a run with another identity is refused.
  Metadata identity{};
  /// The names of what the program itself will write in the folder.
  std::vector<std::string> outputs{};
  std::map<std::string, Variable> variables{};

  /// With 0, there are checkpoints only at the start, at a stop and at the end.
  Dim checkpoint_every = 500;
  /// How many of the newest checkpoints stay.
  Dim keep = 2;
  /// False refuses a run that is under way, as a program may that was not given --resume.
  bool resume = true;
  /// Whether Ctrl-C and the other `StopSignals` stop the run, until it has finished.
  bool stop_on_signals = false;

  ProgressOptions progress{};
  /// Whether metrics also go to event files, in the subfolder "tensorboard".
  bool tensorboard = false;
  BestOptions best{};
};

/// The folder of a training run, with its checkpoints, metrics and best model. The loop is yours:
///
///   train::Run run("runs/mine", {model.state(), {&adam}}, {.steps = 1000});
///   while (run.next()) {
///     const Tensor loss = loss_of(batches.at(run.step()));
///     adam.step(backward(loss, model.parameters()));
///     run.log("loss", loss.item<double>());
///   }
class Run {
 public:
  /// Makes and locks the folder, and restores `state` if the folder holds this run. Throws if it
  /// holds another run, if a process is training in it, or if the run or `outputs` would replace a
  /// file that is not this run's. So make it before you write anything there.
  Run(const std::string& folder, TrainingState state, RunOptions options, Where where = {});
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  /// Ends the step under way, saves if it is time to, and starts the next step. Returns false once
  /// the run has finished. After a signal, it saves and throws `Stopped`.
  [[nodiscard]] bool next(Where where = {});
  /// The steps that have ended, which is the index of the one under way.
  Dim step() const;
  /// Whether the step under way is an `interval`-th one, or the last.
  bool every(Dim interval, Where where = {}) const;

  /// Records a metric of the step under way, or else of the last one. Files count steps from 1.
  /// "loss" is shown with the progress.
  void log(const std::string& name, double value, Where where = {});
  /// Logs a score as `options.best.metric`. If it is the best so far, saves `weights` as
  /// best.safetensors and returns true. Of several scores in one step, the best counts.
  bool keep_best(double score, const NamedTensors& weights, Where where = {});
  /// Draws a line across the chart, in place of any earlier one, and writes the metrics' files.
  void set_level(const Level& level, Where where = {});
  /// Prints a line of your own with the progress.
  void note(const std::string& line);

  /// Ends the step under way and the run, however many steps are left. `next` calls it at the end.
  void finish(Where where = {});
  /// Ends the step under way, saves and throws `Stopped`, as if `signal` had come.
  [[noreturn]] void stop(int signal, Where where = {});

  const Metrics& metrics() const REEL_LIFETIMEBOUND;
  /// The best score and its step, if there has been one.
  std::optional<Measurement> best() const;
  /// The time in the loop, over all the processes that have trained this run.
  double seconds() const;
  /// Of a file in the folder.
  std::string path(const std::string& name) const;

 private:
  class Folder;
  std::unique_ptr<Folder> folder_;
};

/// The identity of the run in a folder, or nothing if it has no whole checkpoint. A program whose
/// identity has changed since it wrote the folder can so go on under its earlier rules.
std::optional<Metadata> saved_identity(const std::string& folder, Where where = {});

/// What a new `Run` checks of its folder and `outputs`, for a program to call before slow set-up.
/// A folder with checkpoints passes, and is left for `Run` to compare.
void require_run_folder(const std::string& folder, std::vector<std::string> outputs,
                        Where where = {});

}  // namespace reel::train
