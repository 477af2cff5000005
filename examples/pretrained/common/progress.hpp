#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "reel/shape.hpp"

namespace example {

/// What a training run leaves behind.
struct History {
  /// One for each step.
  std::vector<double> losses{};
  double seconds = 0;
};

/// Shows the loss, the speed and the time left on stdout: as a bar on a terminal, and otherwise
/// as a plain line after the first step and each tenth of the run.
class Progress {
 public:
  /// Each step handles `batch` of `unit`, such as 768 "tokens". A resumed run gives its `earlier`
  /// history, which is carried on.
  Progress(reel::Dim steps, reel::Dim batch, std::string unit, History earlier = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Call after each step.
  void add(double loss);

  /// Prints a line of the program's own, clear of the bar.
  void note(const std::string& line) const;

  const History& history() const { return history_; }

 private:
  std::string status() const;
  void draw_bar() const;

  reel::Dim steps_;
  reel::Dim batch_;
  std::string unit_;
  bool on_terminal_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  History history_;
  reel::Dim earlier_steps_;
  double earlier_seconds_;
  reel::Dim shown_steps_ = 0;
  double shown_seconds_ = 0;
};

/// The mean of the few losses that end with that of step `step`, counted from 1.
double smoothed_loss(const std::vector<double>& losses, reel::Dim step);

}  // namespace example
