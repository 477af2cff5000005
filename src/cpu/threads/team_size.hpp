#pragma once

#include <algorithm>

#include "reel/shape.hpp"

namespace reel::detail::host {

/// TeamSize chooses how many threads an op gets. OpenMP ends each op at a barrier, where it spins.
/// If another program holds a core, every op then waits out a time slice, and a smaller team is
/// many times faster. No result depends on the choice. Times are in seconds.
class TeamSize {
 public:
  Dim choose(Dim limit, double now) {
    if (limit != limit_) *this = TeamSize(limit, now);
    if (size_ < limit_ && now >= retry_at_) {
      size_ = limit_;
      start_window(now);
    }
    return size_;
  }

  /// In the op that has just ended, the calling thread worked for a time and waited for the others.
  void observe(double worked, double waited, double now) {
    // Uneven tasks explain a wait as long as the work, and waking a thread a short one.
    if (waited > least_stall) lost_ += std::max(waited - worked, 0.0);
    const double elapsed = now - window_start_;
    if (elapsed < window) return;
    if (lost_ > elapsed / 4) {
      size_ -= std::max<Dim>(size_ / 4, 1);
      retry_at_ = now + patience_;
      patience_ = std::min(2 * patience_, most_patience);
    } else if (size_ == limit_) {
      patience_ = std::max(patience_ / 2, least_patience);
    }
    start_window(now);
  }

  constexpr explicit TeamSize(Dim limit = 0, double now = 0)
      : limit_(limit), size_(limit), window_start_(now) {}

 private:
  static constexpr double least_stall = 5e-4;
  static constexpr double window = 0.1;
  static constexpr double least_patience = 0.25;
  static constexpr double most_patience = 2;

  void start_window(double now) {
    window_start_ = now;
    lost_ = 0;
  }

  Dim limit_;
  Dim size_;
  double window_start_;
  double lost_ = 0;
  double retry_at_ = 0;
  double patience_ = least_patience;
};

}  // namespace reel::detail::host
