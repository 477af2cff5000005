#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/program.hpp"
#include "reel/io.hpp"

namespace example {

// reel's own limits on JSON.
inline constexpr std::uintmax_t most_json_bytes = 100'000'000;
inline constexpr int most_json_depth = 64;

/// A JSON file, which `is_discarded()` if it is not JSON.
inline nlohmann::json read_json(const std::string& path) {
  using Event = nlohmann::json::parse_event_t;
  if (std::filesystem::is_regular_file(path) &&
      std::filesystem::file_size(path) > most_json_bytes) {
    refuse("{} is over the limit of {} bytes", path, most_json_bytes);
  }
  const std::string text = reel::read_text(path);
  // This pass keeps nothing.
  const auto check_depth = [&](int depth, Event /*event*/, nlohmann::json& /*value*/) {
    if (depth > most_json_depth) refuse("{} is nested more than {} deep", path, most_json_depth);
    return false;
  };
  const nlohmann::json nothing = nlohmann::json::parse(text, check_depth, false);
  return nothing.is_discarded() ? nothing : nlohmann::json::parse(text);
}

}  // namespace example
