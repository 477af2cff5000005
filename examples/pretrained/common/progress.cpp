#include "common/progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace example {
namespace {

using reel::Dim;

std::string as_clock(double seconds) {
  const Dim whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// Open MPI gives its ranks a terminal even if its own output goes to a file.
bool is_on_terminal() {
  return isatty(STDOUT_FILENO) != 0 && std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr;
}

Dim terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

double smoothed_loss(const std::vector<double>& losses, Dim step) {
  // Early on the loss falls fast, and a long window would lag behind it.
  const Dim window = std::clamp<Dim>(step / 10, 1, 50);
  const auto end = losses.begin() + step;
  return std::accumulate(end - window, end, 0.0) / static_cast<double>(window);
}

Progress::Progress(Dim steps, Dim batch, std::string unit, History earlier)
    : steps_(steps),
      batch_(batch),
      unit_(std::move(unit)),
      on_terminal_(is_on_terminal()),
      history_(std::move(earlier)),
      earlier_steps_(std::ssize(history_.losses)),
      earlier_seconds_(history_.seconds) {}

Progress::~Progress() {
  if (on_terminal_ && shown_steps_ > 0) std::putchar('\n');
}

void Progress::add(double loss) {
  history_.losses.push_back(loss);
  history_.seconds =
      earlier_seconds_ +
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();

  const Dim done = std::ssize(history_.losses);
  const bool due = on_terminal_ ? history_.seconds - shown_seconds_ >= 0.1
                                : done * 10 / steps_ > shown_steps_ * 10 / steps_;
  if (!due && done != earlier_steps_ + 1 && done != steps_) return;
  shown_steps_ = done;
  shown_seconds_ = history_.seconds;
  if (on_terminal_) {
    draw_bar();
  } else {
    fmt::print("step {}\n", status());
  }
  std::fflush(stdout);
}

void Progress::note(const std::string& line) const {
  fmt::print("{}{}\n", on_terminal_ ? "\r\x1b[K" : "", line);
  if (on_terminal_ && shown_steps_ > 0) draw_bar();
  std::fflush(stdout);
}

std::string Progress::status() const {
  const double steps_per_second = static_cast<double>(shown_steps_) / shown_seconds_;
  const double seconds_left = static_cast<double>(steps_ - shown_steps_) / steps_per_second;
  const std::string time =
      shown_steps_ < steps_ ? as_clock(seconds_left) + " left" : "took " + as_clock(shown_seconds_);
  return fmt::format("{:>{}}/{}  loss {:.4f}  {:.0f} {}/s  {}", shown_steps_,
                     std::to_string(steps_).size(), steps_,
                     smoothed_loss(history_.losses, shown_steps_),
                     steps_per_second * static_cast<double>(batch_), unit_, time);
}

void Progress::draw_bar() const {
  constexpr Dim room_for_status = 58;
  const Dim columns = terminal_width();
  const Dim cells = std::min<Dim>(columns - room_for_status, 40);
  std::string line = status();
  if (cells >= 5) {
    const std::string filled(static_cast<std::size_t>(cells * shown_steps_ / steps_), '#');
    line = fmt::format("[{:.<{}}] {}", filled, cells, line);
  }
  // A line that wrapped could not be drawn over.
  fmt::print("\r{:.{}}\x1b[K", line, columns - 1);
}

}  // namespace example
