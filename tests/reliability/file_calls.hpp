#pragma once

#include <functional>
#include <string>
#include <vector>

namespace reel::test {

/// Runs `action`, and returns the names of its calls of fopen to write, fwrite, fflush, fsync and
/// rename. Each is first shown to `fault`, with its number from 1, and fails with the errno that
/// this returns, unless that is 0.
std::vector<std::string> watch_file_calls(const std::function<void()>& action,
                                          const std::function<int(std::size_t)>& fault = {});

}  // namespace reel::test
