#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "io/scratch.hpp"
#include "reel/media.hpp"
#include "support/checks.hpp"

// The files of tests/reference/write_media.py, and ways to spoil them.
namespace reel::test {

inline std::string media_file(const std::string& name) {
  return REEL_SOURCE_DIR "/tests/reference/media/" + name;
}

inline std::string media_bytes(const std::string& name) {
  std::ifstream file(media_file(name), std::ios::binary);
  REQUIRE(file.good());
  return {std::istreambuf_iterator<char>(file), {}};
}

inline NamedTensors expected_media() { return load(media_file("expected.safetensors")); }

inline std::string little_endian(std::uint32_t number, int count = 4) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes.push_back(static_cast<char>(number >> (8 * i)));
  return bytes;
}

inline std::string big_endian(std::uint32_t number, int count = 4) {
  const std::string bytes = little_endian(number, count);
  return {bytes.rbegin(), bytes.rend()};
}

/// What `action` writes to the process's standard output and error.
inline std::string printed_by(const std::function<void()>& action) {
  const Scratch log;
  std::FILE* file = std::fopen(log.path.c_str(), "w");
  REQUIRE(file != nullptr);
  const auto redirect = [](int out, int error) {
    std::fflush(nullptr);
    dup2(out, STDOUT_FILENO);
    dup2(error, STDERR_FILENO);
  };
  const int out = dup(STDOUT_FILENO);
  const int error = dup(STDERR_FILENO);
  redirect(fileno(file), fileno(file));
  const std::string failure = error_of(action);
  redirect(out, error);
  for (const int copy : {out, error}) close(copy);
  std::fclose(file);
  CHECK(failure == "no error");
  return log.bytes();
}

/// Whether four threads at once get what one gets alone.
inline bool is_the_same_on_threads(const std::function<Tensor()>& make) {
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensor& result : results) threads.emplace_back([&] { result = make(); });
  }
  return std::ranges::all_of(results, [&](const Tensor& x) { return same_bits(x, make()); });
}

struct MediaScratch : Scratch {
  /// Gives the folder this preprocessor_config.json, and returns its path.
  const std::string& configured(std::string_view config) const {
    std::filesystem::rename(holding(config), folder + "/preprocessor_config.json");
    return folder;
  }

  /// Of the files with these bytes, how many `read` refuses by name. It must print nothing.
  Dim refusals(const std::vector<std::string>& files, const std::function<void()>& read) const {
    Dim count = 0;
    const std::string printed = printed_by([&] {
      for (const std::string& file : files) {
        holding(file);
        if (error_of(read).find("'" + path + "'") != std::string::npos) ++count;
      }
    });
    CHECK(printed.empty());
    return count;
  }
};

/// The file cut at every `step`th length, from one byte short.
inline std::vector<std::string> cuts_of(const std::string& bytes, Dim step = 1, Dim first = 1) {
  std::vector<std::string> cuts;
  for (Dim size = std::ssize(bytes) - first; size >= 0; size -= step) {
    cuts.push_back(bytes.substr(0, size));
  }
  return cuts;
}

/// The file with every `step`th byte inverted in turn.
inline std::vector<std::string> flips_of(const std::string& bytes, Dim step = 1, Dim first = 0) {
  std::vector<std::string> flips;
  for (Dim i = first; i < std::ssize(bytes); i += step) flips.emplace_back(bytes)[i] ^= '\xFF';
  return flips;
}

}  // namespace reel::test
