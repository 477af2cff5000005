#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/folder_lock.hpp"
#include "common/program.hpp"
#include "common/progress.hpp"
#include "reel/checkpoint_folder.hpp"

namespace example {

/// Variables that a run needs in order to go on, such as its place in the data. Each is read at a
/// save and written on resuming.
using Variables =
    std::map<std::string, std::variant<reel::Dim*, double*, std::string*, reel::Tensor*>>;

struct Run {
  /// The output folder. Checkpoints go in its subfolder "checkpoints".
  std::string out{};
  /// Every setting that changes the result, but for --precision, which is added.
  reel::Metadata identity{};
  reel::TrainingState state{};
  Variables variables{};
  /// Of several processes that share a run, one restores and saves, and the others touch no file.
  bool writes = true;
};

/// --seed and --steps, with a program's `own` settings.
reel::Metadata run_identity(const RunFlags& flags, reel::Metadata own = {});

/// The identity of the run in a folder, or nothing if it has no whole checkpoint.
std::optional<reel::Metadata> saved_identity(const std::string& out);

/// Adds the fingerprint of all that the run reads, held-out data too. A run that was begun
/// without one goes on without it.
void add_all_data(reel::Metadata& identity, const std::string& out, const std::string& digest);

/// Whether Ctrl-C, SIGTERM, SIGHUP or SIGPIPE has come while a Checkpoints lived.
bool stop_requested();

/// Keeps a run safe. The number of steps done is that of the losses in a History:
///
///   Checkpoints checkpoints(flags, {out, identity, {model.state(), {&adam}}});
///   Progress progress(steps, batch, "tokens", checkpoints.history());
///   for (Dim step = checkpoints.step(); step < steps; ++step) {
///     ...
///     progress.add(loss);
///     checkpoints.after_step(progress.history());
///   }
///   checkpoints.finish(progress.history());
class Checkpoints {
 public:
  /// Restores the run if it is under way or finished. Refuses a folder that holds a different run,
  /// this one under way without --resume, or one that another process is training in. Make it
  /// before anything is written to the folder.
  Checkpoints(const CheckpointFlags& flags, Run run);
  Checkpoints(const Checkpoints&) = delete;
  Checkpoints& operator=(const Checkpoints&) = delete;
  ~Checkpoints();

  // What had been done before this process started.
  reel::Dim step() const { return std::ssize(history_.losses); }
  const History& history() const { return history_; }

  /// Saves if it is time to. With `stop`, saves and ends the program. Call it last in a step.
  void after_step(const History& history, bool stop = stop_requested());
  /// Saves for the last time.
  void finish(const History& history);

 private:
  void open(bool resume);
  void take(const reel::RunPosition& position);
  void save(const History& history, bool finished);

  reel::Dim every_;
  Run run_;
  reel::CheckpointFolder folder_;
  std::optional<FolderLock> lock_;
  History history_;
};

/// A short digest of a tensor's values, to stand for the data in an identity.
std::string fingerprint(const reel::Tensor& values);
std::string fingerprint(std::string_view text);
std::string fingerprint(const std::vector<std::string>& texts);

}  // namespace example
