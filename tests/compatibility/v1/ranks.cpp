// reel::mpi, on two ranks.
#include <reel/mpi.hpp>

#include "expect.hpp"

namespace reel::compatibility {

void use_ranks() {
  const mpi::World world(mpi::WorldOptions{.communicator = std::nullopt, .grace_seconds = 5});
  expect(world.size() == 2 && world.any(world.rank() == 1));
  expect((world.own(Key(1)) == Key(1)) == (world.rank() == 0));
  world.barrier();
  world.require_same({{"seed", "1"}});
  const Tensor mine = world.share(from_values<float>({1, 3}));
  expect(world.broadcast(mine, 1), {3});
  expect(world.all_gather(mine), {1, 3});
  expect(world.all_reduce(mine, mpi::Combine::sum), {4});
  expect(world.all_reduce(mine, mpi::Combine::min), {1});
  expect(world.all_reduce(mine, mpi::Combine::max), {3});

  const Tensor w = variable(clone(mine));
  world.synchronize({{"w", w}}, 1);
  mpi::DataParallel parallel(world, {{"w", w}}, mpi::DataParallelOptions{.bucket_bytes = 64});
  parallel.accumulate(sum(w * mine), 1);
  const mpi::Averaged mean = parallel.backward(sum(w * mine), 2);
  expect(mean.gradients[w], {2});
  expect(from_values<double>({mean.loss, mean.tokens}), {6, 6});
}

}  // namespace reel::compatibility

int main() {
  reel::compatibility::use_ranks();
  return reel::compatibility::failures == 0 ? 0 : 1;
}
