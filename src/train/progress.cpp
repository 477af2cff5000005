#include "reel/train/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>

#include "core/require.hpp"

namespace reel::train {
namespace {

constexpr const char* erase_to_end = "\x1b[K";

std::string as_clock(double seconds) {
  const Dim whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

int terminal_of(const std::ostream* stream) {
  const bool is_error = stream == &std::cerr || stream == &std::clog;
  const int descriptor = stream == &std::cout ? STDOUT_FILENO : is_error ? STDERR_FILENO : -1;
  // Open MPI gives its ranks a terminal even if its own output goes to a file.
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) return -1;
  return descriptor >= 0 && isatty(descriptor) != 0 ? descriptor : -1;
}

Dim terminal_width(int terminal) {
  winsize size{};
  return ioctl(terminal, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// How many of `parts` equal parts of the steps are done.
Dim parts_done(Dim done, Dim steps, Dim parts) {
  return static_cast<Dim>(static_cast<double>(std::min(done, steps)) * static_cast<double>(parts) /
                          static_cast<double>(steps));
}

}  // namespace

Progress::Progress(Dim steps, ProgressOptions options, Dim done, double seconds, Where where)
    : steps_(steps),
      options_(std::move(options)),
      terminal_(terminal_of(options_.stream)),
      earlier_steps_(done),
      earlier_seconds_(seconds),
      done_(done),
      seconds_(seconds),
      shown_steps_(done) {
  const Frame frame("Progress", where);
  detail::require(steps > 0, "steps must be positive, not {}", steps);
}

Progress::~Progress() {
  try {
    if (has_bar_) *options_.stream << '\n' << std::flush;
  } catch (const std::ios::failure&) {
    // The stream may be set to throw, and a destructor must not.
  }
}

void Progress::update(Dim done, const std::string& status) {
  done_ = std::max<Dim>(done, 0);
  status_ = status;
  seconds_ = earlier_seconds_ +
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const bool is_due = terminal_ >= 0
                          ? seconds_ - shown_seconds_ >= 0.1
                          : parts_done(done_, steps_, 10) > parts_done(shown_steps_, steps_, 10);
  const bool is_first = shown_steps_ == earlier_steps_;
  if (options_.stream == nullptr || done_ <= earlier_steps_) return;
  if (!is_due && !is_first && done_ != steps_) return;
  shown_steps_ = done_;
  shown_seconds_ = seconds_;
  if (terminal_ >= 0) return draw();
  *options_.stream << options_.label + ' ' + describe() + '\n' << std::flush;
}

void Progress::note(const std::string& line) {
  if (options_.stream == nullptr) return;
  if (has_bar_) *options_.stream << '\r' << erase_to_end;
  *options_.stream << line + '\n' << std::flush;
  if (has_bar_) draw();
}

std::string Progress::describe() const {
  // The earlier steps may have run on another machine, so the speed is this process's.
  const double steps_per_second =
      static_cast<double>(done_ - earlier_steps_) / std::max(seconds_ - earlier_seconds_, 1e-9);
  const double speed = steps_per_second * static_cast<double>(options_.per_step);
  const std::string time =
      done_ < steps_ ? as_clock(static_cast<double>(steps_ - done_) / steps_per_second) + " left"
                     : "took " + as_clock(seconds_);
  return fmt::format("{:>{}}/{}  {}{}{:.{}f} {}/s  {}", done_, std::to_string(steps_).size(),
                     steps_, status_, status_.empty() ? "" : "  ", speed, speed < 10 ? 2 : 0,
                     options_.unit, time);
}

void Progress::draw() {
  constexpr Dim width_of_text = 58;
  const Dim columns = terminal_width(terminal_);
  const Dim cells = std::min<Dim>(columns - width_of_text, 40);
  std::string line = describe();
  if (cells >= 5) {
    const std::string filled(static_cast<std::size_t>(parts_done(done_, steps_, cells)), '#');
    line = fmt::format("[{:.<{}}] {}", filled, cells, line);
  }
  // A line that wrapped could not be drawn over.
  *options_.stream << fmt::format("\r{:.{}}{}", line, columns - 1, erase_to_end) << std::flush;
  has_bar_ = true;
}

}  // namespace reel::train
