#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>

#include "harness.hpp"
#include "reel/runtime.hpp"

namespace reel::bench {

/// Reads one byte of each cache line, at several places at once.
inline Dim touch_lines(const char* data, Dim bytes, Dim streams) {
  constexpr Dim ahead = 2048;
  const Dim part = bytes / streams;
  Dim total = 0;
  for (Dim at = 0; at < part; at += 64) {
    for (Dim stream = 0; stream < streams; ++stream) {
      if (at + ahead < part) __builtin_prefetch(data + stream * part + at + ahead, 0, 2);
      total += data[stream * part + at];
    }
  }
  return total;
}

/// The most bytes a second that the threads read from memory, in any of several patterns.
inline double memory_bandwidth() {
  constexpr Dim huge_page = 2 << 20;
  // Far more than a cache, and less than the smallest model, whose peak it must not hide.
  constexpr Dim bytes = 115 * huge_page;
  const std::unique_ptr<char, decltype(&std::free)> memory(
      static_cast<char*>(std::aligned_alloc(huge_page, bytes)), &std::free);
  if (!memory) throw std::bad_alloc();
  madvise(memory.get(), bytes, MADV_HUGEPAGE);
  std::fill_n(memory.get(), bytes, 1);

  const Dim share = bytes / threads();
  double best = 0;
  for (const Dim streams : {1, 3, 7, 13}) {
    std::vector<double> rates;
    for (int round = 0; round < 5; ++round) {
      std::atomic<Dim> lines = 0;
      const double seconds = seconds_of([&] {
        std::vector<std::jthread> team;
        team.reserve(threads());
        for (Dim i = 0; i < threads(); ++i) {
          team.emplace_back(
              [&, i] { lines += touch_lines(memory.get() + i * share, share, streams); });
        }
      });
      rates.push_back(static_cast<double>(64 * lines) / seconds);
    }
    best = std::max(best, median(rates));
  }
  return best;
}

}  // namespace reel::bench
