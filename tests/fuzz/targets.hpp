#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "files.hpp"

namespace reel::fuzz {

struct Target {
  const char* name;
  /// Inputs that `read` accepts. It may use the empty folder `scratch`.
  std::vector<Files> (*seeds)(const std::string& scratch);
  /// Reads the files in the folder, and uses what it gets. It may refuse them with an Error.
  /// Any other exception is a finding.
  void (*read)(const std::string& folder);
};

std::vector<Target> library_targets();
std::vector<Target> text_targets();
std::vector<Target> chat_targets();
/// There are none without reel::hub.
std::vector<Target> hub_targets();
/// There are none without reel::media.
std::vector<Target> media_targets();
std::vector<Target> train_targets();
std::vector<Target> example_targets();

/// For what must hold of any input that was accepted.
inline void insist(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "It is not so that %s\n", what);
  std::abort();
}

}  // namespace reel::fuzz
