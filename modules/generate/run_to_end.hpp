#pragma once

#include <algorithm>

#include "reel/nn/engine.hpp"

namespace reel::nn::detail {

/// Steps until the engine is idle, and returns each request's last event, in the order of their
/// numbers. Throws as soon as one fails.
inline std::vector<Event> run_to_end(Engine& engine) {
  std::vector<Event> results;
  while (!engine.is_idle()) {
    for (Event& event : engine.step()) {
      if (!event.error.empty()) fail(event.error);
      if (event.result) results.push_back(std::move(event));
    }
  }
  std::ranges::sort(results, {}, &Event::request);
  return results;
}

}  // namespace reel::nn::detail
