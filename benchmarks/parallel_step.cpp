// train_step's workload `small` on MPI's ranks. ranks.py runs it.
#include "harness.hpp"
#include "reel/mpi.hpp"
#include "training.hpp"

using namespace reel;

namespace {

void time_steps(const mpi::World& world, const std::string& name, const bench::Workload& own,
                const bench::Flags& flags) {
  bench::Training training(own);
  mpi::DataParallel parallel(world, training.state());
  const auto tokens = static_cast<double>(own.batch * own.length);
  const bench::Sharing sharing{
      world.rank(), [&](const Tensor& loss) { return parallel.backward(loss, tokens).gradients; }};
  bench::Result result{name, training.parameters(),
                       world.all_reduce(from_values<double>({own.flops()})).item<double>()};
  for (Dim step = 0; step < flags.steps_or(own.steps); ++step) {
    result.seconds.push_back(training.step(sharing));
  }
  result.loss = training.loss();
  if (world.rank() == 0) bench::print(result);
}

}  // namespace

int main(int argc, char** argv) {
  const mpi::World world;
  const bench::Flags flags = bench::parse_flags(
      argc, argv, "Times the workload small with a batch for each rank, and with one split");
  bench::Workload workload = bench::workloads().at("small");
  time_steps(world, "each", workload, flags);
  workload.batch = world.share(arange(0, workload.batch)).numel();
  time_steps(world, "split", workload, flags);
}
