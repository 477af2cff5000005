#pragma once

#include <fmt/format.h>

#include <functional>

#include "reel/error.hpp"

namespace cli {

/// Lets a verb go on past the files that it cannot read.
class FileFaults {
 public:
  explicit FileFaults(std::size_t files) : files_(files) {}

  /// Runs `work` for one of the files. If that throws, it prints why and returns false.
  bool attempt(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const reel::Error& error) {
      if (files_ == 1) throw;
      ++failed_;
      fmt::print(stderr, "{}\n", error.reason());
      return false;
    }
  }

  /// Throws if any has failed, so that the exit status tells.
  void finish() const {
    if (failed_ > 0)
      throw reel::Error(fmt::format("{} of the {} files got no result", failed_, files_));
  }

 private:
  std::size_t files_;
  std::size_t failed_ = 0;
};

}  // namespace cli
