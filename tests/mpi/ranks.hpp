#pragma once

#include "reel/mpi.hpp"
#include "support/checks.hpp"

// Every rank of a job runs the same tests, in the same order.
namespace reel::test {

/// Whether x, in f32 or f64, has the same bits on every rank.
inline bool same_on_all(const mpi::World& world, const Tensor& x) {
  return !world.any(!same_bits(world.broadcast(detach(x)), detach(x)));
}

inline bool is_last(const mpi::World& world) { return world.rank() == world.size() - 1; }

}  // namespace reel::test
