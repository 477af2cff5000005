#include "cpu/threads/team_size.hpp"

#include "support/catch.hpp"

using reel::Dim;
using reel::detail::host::TeamSize;

namespace {

/// Runs ops of 1 ms on a made-up clock. A team larger than `free_cores` waits 4 ms at each.
struct Machine {
  /// Returns how many ops were done.
  int run_for(double seconds, Dim limit, Dim free_cores) {
    int ops = 0;
    for (const double end = now + seconds; now < end; ++ops) {
      last_team = size.choose(limit, now);
      const double waited = last_team > free_cores ? 4e-3 : 1e-5;
      now += 1e-3 + waited;
      if (last_team > 1) size.observe(1e-3, waited, now);
    }
    return ops;
  }

  TeamSize size;
  double now = 0;
  Dim last_team = 0;
};

}  // namespace

TEST_CASE("an idle machine keeps the whole team") {
  Machine machine;
  CHECK(machine.run_for(5, 8, 8) > 4900);
  CHECK(machine.last_team == 8);
}

TEST_CASE("a team shrinks to the free cores, and grows when they are back") {
  const auto [limit, free_cores] = GENERATE(std::pair<Dim, Dim>{2, 1}, std::pair<Dim, Dim>{32, 31});
  Machine machine;
  CHECK(machine.run_for(20, limit, free_cores) > 18000);
  CHECK(machine.last_team >= limit / 2);
  machine.run_for(3, limit, limit);
  CHECK(machine.last_team == limit);
}

TEST_CASE("uneven tasks do not shrink a team") {
  TeamSize size;
  for (int op = 0; op < 100; ++op) {
    REQUIRE(size.choose(4, op * 0.02) == 4);
    size.observe(0.01, 0.01, (op + 1) * 0.02);
  }
}
