#include "reel/train/run.hpp"

#include <cmath>
#include <ostream>
#include <utility>

#include "core/require.hpp"
#include "io/files.hpp"
#include "reel/train/outputs.hpp"
#include "reel/train/tensorboard.hpp"
#include "train/chart.hpp"
#include "train/folder_lock.hpp"
#include "train/output_checks.hpp"
#include "train/run_record.hpp"

namespace reel::train {

using namespace detail;

namespace {

constexpr const char* table_file = "losses.csv";
constexpr const char* chart_file = "losses.svg";
constexpr const char* best_file = "best.safetensors";
constexpr const char* events_folder = "tensorboard";

std::string checkpoints_in(const std::string& folder) {
  require_folder_path(folder);
  return folder + "/checkpoints";
}

/// The names that only some runs write.
std::vector<std::string> optional_outputs(const RunOptions& options) {
  std::vector<std::string> names;
  if (options.tensorboard) names.emplace_back(events_folder);
  if (!options.best.metric.empty()) names.emplace_back(best_file);
  return names;
}

void check_options(const RunOptions& options) {
  require(options.steps > 0, "steps must be positive, not {}", options.steps);
  require(options.checkpoint_every >= 0, "checkpoint_every must not be negative, but is {}",
          options.checkpoint_every);
  require(options.best.patience >= 0, "patience must not be negative, but is {}",
          options.best.patience);
  require(options.best.patience == 0 || !options.best.metric.empty(), "patience needs best.metric");
  for (const auto& item : options.variables) {
    require(!item.first.starts_with("run:"), "the name '{}' is reserved for reel", item.first);
    require(std::visit([](auto* variable) { return variable != nullptr; }, item.second),
            "the variable '{}' is null", item.first);
  }
}

/// The index of the first of the best scores. NaN is never the best.
std::optional<Dim> index_of_best(const std::vector<Measurement>& scores, bool higher_is_better) {
  std::optional<Dim> best;
  for (Dim i = 0; i < std::ssize(scores); ++i) {
    const double gain = best ? scores[i].value - scores[*best].value : 0;
    if (best ? (higher_is_better ? gain > 0 : gain < 0) : !std::isnan(scores[i].value)) best = i;
  }
  return best;
}

}  // namespace

class Run::Folder {
 public:
  Folder(const std::string& path, TrainingState state, RunOptions chosen)
      : options(std::move(chosen)),
        path_(path),
        state_(std::move(state)),
        checkpoints_(checkpoints_in(path), {.identity = options.identity, .keep = options.keep}),
        lock_(path) {
    const bool is_new = !restore();
    const bool had_events = record.outputs->contains(events_folder);
    // A new run's checkpoint marks the folder as its own, and shows at once if the disk is full.
    if (claim_outputs() || is_new) save_checkpoint();
    if (options.tensorboard) open_events(had_events);
    if (options.stop_on_signals && !record.is_finished()) signals_.emplace();
  }

  std::string path(const std::string& name) const { return path_ + "/" + name; }

  /// The step that a metric belongs to, counted from 1.
  Dim logged_step() const { return record.step + (is_in_step_ ? 1 : 0); }

  /// A resumed program runs the lines above its loop again, and what they logged first stands.
  bool was_logged_before_loop(const std::string& name) const {
    if (has_reached_loop_ || record.step == 0) return false;
    const std::vector<Measurement> series = record.metrics.series(name);
    return !series.empty() && series.front().step == 0;
  }

  void log(const std::string& name, double value) {
    record.metrics.add(name, logged_step(), value);
    has_loss_ = has_loss_ || name == loss_name;
    if (events_) events_->add(name, logged_step(), value);
    // No later checkpoint will write the files.
    if (record.is_finished()) write_metrics();
  }

  void note(const std::string& line) {
    if (progress_) return progress_->note(line);
    if (options.progress.stream != nullptr) *options.progress.stream << line + '\n' << std::flush;
  }

  bool next() {
    has_reached_loop_ = true;
    if (record.is_finished()) return false;
    const bool has_stepped = end_step();
    if (const bool is_stale = has_lost_patience(); is_stale || record.step >= options.steps) {
      if (is_stale && record.step < options.steps) {
        note(fmt::format("Stopping after {} scores without a better {}", options.best.patience,
                         options.best.metric));
      }
      finish(is_stale ? RunState::ended : RunState::out_of_steps);
      return false;
    }
    if (signals_ && signals_->caught() != 0) stop(signals_->caught());
    const Dim every = options.checkpoint_every;
    if (has_stepped && every > 0 && record.step % every == 0) save();
    if (!progress_) progress_.emplace(options.steps, options.progress, record.step, record.seconds);
    is_in_step_ = true;
    return true;
  }

  void finish(RunState state) {
    has_reached_loop_ = true;
    if (record.is_finished()) return;
    end_step();
    progress_.reset();
    record.state = state;
    try {
      save();
    } catch (...) {
      record.state = RunState::under_way;
      throw;
    }
    const int signal = signals_ ? signals_->caught() : 0;
    signals_.reset();
    if (signal != 0) throw Stopped("stopped at the very end; run it again", signal);
  }

  [[noreturn]] void stop(int signal) {
    end_step();
    progress_.reset();
    save();
    signals_.reset();
    throw Stopped(fmt::format("stopped and saved after step {}; {} to go on", record.step,
                              options.resume ? "run it again" : "add --resume"),
                  signal);
  }

  void write_metrics() const {
    if (record.metrics.names().empty()) return;
    write_file(path(table_file), record.metrics.csv());
    write_file(path(chart_file), record.metrics.svg(record.level));
  }

  const RunOptions options;
  RunRecord record{.outputs = std::set<std::string>()};
  /// Whether there is a score that early stopping has not seen.
  bool has_new_score = true;

 private:
  /// Whether the folder held this run.
  bool restore() {
    const Restored restored = checkpoints_.restore(state_);
    for (const std::string& damage : restored.damaged) note("Passing over a checkpoint: " + damage);
    if (!restored.position) return false;
    record = from_position(*restored.position, options.variables);
    if (!record.outputs) record.outputs = usual_outputs();
    if (record.state == RunState::out_of_steps && record.step < options.steps) {
      record.state = RunState::under_way;
    }
    remove_stale_temporaries(path_);
    if (record.is_finished()) {
      note(fmt::format("This run has finished already. Remove {} to train it again.", path_));
    } else if (record.step > 0) {
      require(options.resume,
              "{} holds this run at step {}; add --resume, or remove the folder to start again",
              path_, record.step);
      note(fmt::format("Resuming after step {}", record.step));
    }
    return true;
  }

  std::set<std::string> usual_outputs() const {
    std::set<std::string> names(options.outputs.begin(), options.outputs.end());
    names.insert({table_file, chart_file});
    return names;
  }

  /// Takes the names that are not yet the run's, which must be free. Returns whether there were
  /// any.
  bool claim_outputs() {
    std::vector<std::string> names = optional_outputs(options);
    for (const std::string& name : usual_outputs()) names.push_back(name);
    std::erase_if(names, [&](const std::string& name) { return record.outputs->contains(name); });
    require_free_names(path_, names);
    record.outputs->insert(names.begin(), names.end());
    return !names.empty();
  }

  /// What a killed process logged after its last checkpoint is forgotten, and logged again.
  void open_events(bool had_events) {
    events_.emplace(path(events_folder), had_events && record.step > 0 ? record.step + 1 : 0);
    if (had_events) return;
    for (const std::string& name : record.metrics.names()) {
      for (const Measurement& point : record.metrics.series(name))
        events_->add(name, point.step, point.value);
    }
  }

  /// Whether a step was under way.
  bool end_step() {
    if (!std::exchange(is_in_step_, false)) return false;
    const double loss = record.metrics.smoothed(loss_name);
    progress_->update(++record.step, has_loss_ ? fmt::format("loss {:.4f}", loss) : "");
    record.seconds = progress_->seconds();
    return true;
  }

  bool has_lost_patience() {
    if (options.best.patience == 0 || !std::exchange(has_new_score, false)) return false;
    const std::vector<Measurement> scores = record.metrics.series(options.best.metric);
    const Dim best = index_of_best(scores, options.best.higher_is_better).value_or(-1);
    return std::ssize(scores) - 1 - best >= options.best.patience;
  }

  void save_checkpoint() { checkpoints_.save(state_, to_position(record, options.variables)); }

  // The metrics go first, so that the files of a finished run are whole.
  void save() {
    write_metrics();
    save_checkpoint();
  }

  std::string path_;
  TrainingState state_;
  CheckpointFolder checkpoints_;
  RunFolderLock lock_;
  std::optional<TensorBoard> events_;
  std::optional<StopSignals> signals_;
  /// There is one from the first step to the last.
  std::optional<Progress> progress_;
  bool has_reached_loop_ = false;
  bool is_in_step_ = false;
  bool has_loss_ = false;
};

Run::Run(const std::string& folder, TrainingState state, RunOptions options, Where where) {
  const Frame frame("Run", where);
  check_options(options);
  std::vector<std::string> outputs = optional_outputs(options);
  outputs.insert(outputs.end(), options.outputs.begin(), options.outputs.end());
  require_run_folder(folder, outputs);
  folder_ = std::make_unique<Folder>(folder, std::move(state), std::move(options));
}

Run::~Run() = default;

bool Run::next(Where where) {
  const Frame frame("Run::next", where);
  return folder_->next();
}

Dim Run::step() const { return folder_->record.step; }

bool Run::every(Dim interval, Where where) const {
  const Frame frame("Run::every", where);
  require(interval > 0, "the interval must be positive, not {}", interval);
  return (step() + 1) % interval == 0 || step() + 1 == folder_->options.steps;
}

void Run::log(const std::string& name, double value, Where where) {
  const Frame frame("Run::log", where);
  require(name.empty() || name != folder_->options.best.metric,
          "give '{}' to keep_best, which logs it", name);
  if (!folder_->was_logged_before_loop(name)) folder_->log(name, value);
}

bool Run::keep_best(double score, const NamedTensors& weights, Where where) {
  const Frame frame("Run::keep_best", where);
  const BestOptions& options = folder_->options.best;
  require(!options.metric.empty(), "the run's options name no best.metric");
  if (folder_->was_logged_before_loop(options.metric)) return false;
  const Dim step = folder_->logged_step();
  std::vector<Measurement> scores = metrics().series(options.metric);
  // A step has one score, the best that it was given.
  if (!scores.empty() && scores.back().step == step) {
    if (index_of_best({scores.back(), {step, score}}, options.higher_is_better) != 1) return false;
    scores.pop_back();
  }
  scores.push_back({step, score});
  const bool is_best = index_of_best(scores, options.higher_is_better) == std::ssize(scores) - 1;
  if (is_best) {
    save(weights, path(best_file),
         {.metadata = {{"step", std::to_string(step)}, {"score", fmt::format("{}", score)}}});
  }
  folder_->log(options.metric, score);
  folder_->has_new_score = true;
  return is_best;
}

void Run::set_level(const Level& level, Where where) {
  const Frame frame("Run::set_level", where);
  folder_->record.level = level;
  folder_->write_metrics();
}

void Run::note(const std::string& line) { folder_->note(line); }

void Run::finish(Where where) {
  const Frame frame("Run::finish", where);
  folder_->finish(RunState::ended);
}

void Run::stop(int signal, Where where) {
  const Frame frame("Run::stop", where);
  folder_->stop(signal);
}

const Metrics& Run::metrics() const { return folder_->record.metrics; }

std::optional<Measurement> Run::best() const {
  const BestOptions& options = folder_->options.best;
  const std::vector<Measurement> scores = metrics().series(options.metric);
  const std::optional<Dim> index = index_of_best(scores, options.higher_is_better);
  return index ? std::optional(scores[*index]) : std::nullopt;
}

double Run::seconds() const { return folder_->record.seconds; }

std::string Run::path(const std::string& name) const { return folder_->path(name); }

std::optional<Metadata> saved_identity(const std::string& folder, Where where) {
  const Frame frame("saved_identity", where);
  constexpr std::string_view prefix = "identity.";
  std::vector<std::string> files = CheckpointFolder(checkpoints_in(folder)).files();
  for (; !files.empty(); files.pop_back()) {
    try {
      const TensorFile verified(files.back());
      Metadata identity;
      for (const auto& [key, value] : load_metadata(files.back())) {
        if (key.starts_with(prefix)) identity[key.substr(prefix.size())] = value;
      }
      return identity;
    } catch (const SystemError&) {
      throw;
    } catch (const Error&) {
      // A Run will report the damage.
    }
  }
  return std::nullopt;
}

void require_run_folder(const std::string& folder, std::vector<std::string> outputs, Where where) {
  const Frame frame("require_run_folder", where);
  if (!CheckpointFolder(checkpoints_in(folder)).files().empty()) return;
  outputs.insert(outputs.end(), {table_file, chart_file});
  require_free_folder(folder, outputs);
}

}  // namespace reel::train
