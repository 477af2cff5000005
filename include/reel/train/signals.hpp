#pragma once

#include <string_view>

#include "reel/error.hpp"

namespace reel::train {

/// While one lives, SIGINT (Ctrl-C), SIGTERM, SIGHUP and SIGPIPE are noted instead of ending the
/// process. An ignored SIGHUP, as under nohup, or SIGPIPE stays ignored. Several may live at once,
/// on any threads, and the last to go puts the program's own handlers back.
class StopSignals {
 public:
  [[nodiscard]] StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  /// The number of the last signal to come since this was made, or 0.
  int caught() const;

 private:
  unsigned earlier_signals_;
};

/// Says that work has stopped on request, and may be resumed.
class Stopped : public Error {
 public:
  Stopped(std::string_view reason, int signal);

  /// The exit status that a shell gives for the signal: 128 plus its number.
  int status() const noexcept { return status_; }

 private:
  int status_;
};

}  // namespace reel::train
