#pragma once

#include <chrono>
#include <vector>

#include "core/access.hpp"
#include "reel/shape.hpp"

namespace reel::detail {

/// A Timeline holds the calls that a Profiler has seen. Frames report to it, and back ends add
/// their work.
struct Timeline {
  enum class Kind { op, derivative, module };

  struct Event {
    Kind kind;
    Site site;
    /// Times are in seconds from the timeline's start.
    double start = 0;
    double duration = 0;
    /// This part of the duration belongs to events inside this one.
    double nested = 0;
    double flops = 0;
    double bytes = 0;
    Dim live_bytes = 0;
  };

  /// This is null unless a profiler is recording on this thread.
  static Timeline*& current() {
    static thread_local constinit Timeline* timeline = nullptr;
    return timeline;
  }

  /// A second call for one frame replaces the first.
  void begin(const Frame& frame, Kind kind);
  void end(const Frame& frame) noexcept;
  void add_work(double flops, double bytes);

  /// This is asked as each event ends.
  Dim (*live_bytes)() = nullptr;
  /// The events are in the order of their starts.
  std::vector<Event> events;

 private:
  struct Open {
    const Frame* frame;
    std::size_t event;
  };

  double now() const;

  std::vector<Open> open_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace reel::detail
