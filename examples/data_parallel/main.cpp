// `language_model train` on several processes: mpirun -n 2 data_parallel
// The batch is that of one process, so the number of ranks does not change what is learned.
#include <cstdio>

#include "language_model/training.hpp"
#include "reel/mpi.hpp"

namespace example {
namespace {

namespace mpi = reel::mpi;

/// Returns the step to go on from. Only rank 0 needs to see the checkpoints.
Dim follow_rank_0(const mpi::World& world, const Run& run, const Corpus& corpus, Dim step) {
  // Only rank 0 sees whether its checkpoints have this key.
  reel::Metadata identity = run.identity;
  identity["all the data"] = corpus.fingerprint;
  world.require_same(identity);
  world.require_same({{"--precision", precision_in_use()}});
  for (optim::Optimizer* optimizer : run.state.optimizers) world.synchronize(optimizer->state());
  return world.broadcast(reel::from_values<Dim>({step})).item<Dim>();
}

History train_on(const mpi::World& world, const nn::LanguageModel& model, const Corpus& corpus,
                 const Recipe& recipe, const TrainFlags& flags) {
  const Optimizers optimizers = make_optimizers(recipe, model.parameters());
  const optim::DecayOptions schedule = schedule_of(recipe);
  const Dim context = recipe.settings.context;
  const Key seed(flags.run.seed);
  const Tensor& text = corpus.training;

  Run run = run_of(model, optimizers, corpus, recipe, flags);
  run.writes = world.rank() == 0;
  Checkpoints checkpoints(flags.checkpoints, run);
  const Dim first_step = follow_rank_0(world, run, corpus, checkpoints.step());
  mpi::DataParallel parallel(world, model.state());

  Progress progress(recipe.steps, recipe.batch * context, "tokens", checkpoints.history());
  for (Dim step = first_step; step < recipe.steps; ++step) {
    const Key key = seed.fold(step);
    const Tensor starts = randint(key.fold("batch"), {recipe.batch, 1}, 0, text.size(0) - context);
    const Tensor places = world.share(starts) + reel::arange(0, context);
    const Tensor loss = loss_at(model, text, places, nn::Pass::training(world.own(key)));

    mpi::Averaged mean = parallel.backward(loss, places.numel());
    clip_norm(mean.gradients, 1.0);
    for (const auto& optimizer : optimizers) {
      optimizer->step(mean.gradients, cosine_schedule(step, schedule));
    }
    progress.add(mean.loss);
    checkpoints.after_step(progress.history(), world.any(stop_requested()));
  }
  checkpoints.finish(progress.history());
  return progress.history();
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  using namespace example;

  // Before the flags, as it sets the default of --threads.
  const reel::mpi::World world;
  if (world.rank() != 0 && std::freopen("/dev/null", "w", stdout) == nullptr) return 1;

  TrainFlags flags{.out = "runs/data_parallel"};
  const auto run = [&] {
    fmt::print("Ranks: {}, and {} threads on the first\n", world.size(), reel::threads());
    train_command(flags, std::bind_front(train_on, world), world.rank() == 0);
  };
  return run_program(
      argc, argv,
      {"data_parallel", "Trains language_model's model on MPI's ranks", train_flags(flags), run});
}
