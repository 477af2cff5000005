#pragma once

#include <chrono>
#include <iosfwd>
#include <string>

#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel::train {

struct ProgressOptions {
  /// Such as &std::cerr. With none, nothing is printed.
  std::ostream* stream = nullptr;
  /// The speed is shown in `unit`, of which a step has `per_step`: 768 "tokens".
  Dim per_step = 1;
  std::string unit = "steps";
  /// What the steps are, which opens a line that has no bar: "step 10/200".
  std::string label = "step";
};

/// Shows the steps done, the speed and the time left. On a terminal it draws a bar. Anywhere else
/// it prints a line after the first step, and after each tenth of the work.
class Progress {
 public:
  /// Resumed work gives the steps `done` earlier, and the `seconds` that they took.
  Progress(Dim steps, ProgressOptions options, Dim done = 0, double seconds = 0, Where where = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Call it after a step. `status` is shown too, such as "loss 2.31".
  void update(Dim done, const std::string& status = "");
  /// Prints a line of your own, clear of the bar.
  void note(const std::string& line);

  /// The time up to the last update, with that of the earlier steps.
  double seconds() const { return seconds_; }

 private:
  std::string describe() const;
  void draw();

  Dim steps_;
  ProgressOptions options_;
  /// The stream's file descriptor if that is a terminal, and otherwise -1.
  int terminal_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Dim earlier_steps_;
  double earlier_seconds_;
  Dim done_;
  double seconds_;
  std::string status_;
  Dim shown_steps_;
  double shown_seconds_ = 0;
  bool has_bar_ = false;
};

}  // namespace reel::train
