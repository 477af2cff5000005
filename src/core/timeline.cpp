#include "core/timeline.hpp"

namespace reel::detail {

void Timeline::begin(const Frame& frame, Kind kind) {
  if (!open_.empty() && open_.back().frame == &frame) {
    events[open_.back().event] = {kind, Access::site(frame), now()};
    return;
  }
  events.push_back({kind, Access::site(frame), now()});
  open_.push_back({&frame, events.size() - 1});
}

void Timeline::end(const Frame& frame) noexcept {
  if (open_.empty() || open_.back().frame != &frame) return;
  Event& event = events[open_.back().event];
  open_.pop_back();
  event.duration = now() - event.start;
  event.live_bytes = live_bytes();
  if (!open_.empty()) events[open_.back().event].nested += event.duration;
}

void Timeline::add_work(double flops, double bytes) {
  if (open_.empty()) return;
  events[open_.back().event].flops += flops;
  events[open_.back().event].bytes += bytes;
}

double Timeline::now() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace reel::detail
