#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "support/checks.hpp"

namespace reel::test {

/// A new folder, removed with this object, and the path of a file in it.
struct Scratch {
  Scratch() {
    REQUIRE(mkdtemp(folder.data()) != nullptr);
    path = folder + "/file";
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder); }

  /// Gives the file these bytes, and returns its path.
  const std::string& holding(std::string_view bytes) const {
    // Cutting a file short would make some file systems wait for the disk.
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  std::string bytes() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  Dim file_count() const { return std::distance(std::filesystem::directory_iterator(folder), {}); }

  std::string folder = std::filesystem::temp_directory_path() / "reel-test-XXXXXX";
  std::string path;
};

}  // namespace reel::test
