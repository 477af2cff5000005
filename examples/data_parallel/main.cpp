// `language_model train` on several processes: mpirun -n 2 data_parallel
// The batch is that of one process, so the number of ranks does not change what is learned.
#include <csignal>
#include <cstdio>

#include "language_model/train_flags.hpp"
#include "reel/mpi.hpp"

namespace example {
namespace {

namespace mpi = reel::mpi;

void train_on(const mpi::World& world, const TrainFlags& flags) {
  fmt::print("Ranks: {}, and {} threads on the first\n", world.size(), reel::threads());
  const Training training(flags);
  const Recipe& recipe = training.recipe;
  const Tensor& text = training.corpus.training;
  const Dim context = recipe.settings.context;
  world.require_same(training.identity());

  // Only rank 0 touches the folder. The others take from it the state that it has restored.
  const std::unique_ptr<train::Run> run = world.rank() == 0 ? training.open_run() : nullptr;
  const Dim first = world.broadcast(reel::from_values<Dim>({run ? run->step() : 0})).item<Dim>();
  for (const auto& optimizer : training.optimizers) world.synchronize(optimizer->state());
  mpi::DataParallel parallel(world, training.model.network.state());

  std::optional<train::StopSignals> signals(std::in_place);
  for (Dim step = first; run ? run->next() : step < recipe.steps; ++step) {
    const Key key = Key(flags.run.seed).fold(step);
    const Tensor starts = randint(key.fold("batch"), {recipe.batch, 1}, 0, text.size(0) - context);
    const Tensor places = world.share(starts) + reel::arange(0, context);
    const Tensor loss = training.loss_at(text, places, nn::Pass::training(world.own(key)));

    mpi::Averaged mean = parallel.backward(loss, places.numel());
    clip_norm(mean.gradients, 1.0);
    for (const auto& optimizer : training.optimizers) {
      optimizer->step(mean.gradients, cosine_schedule(step, schedule_of(recipe)));
    }
    if (run) run->log("loss", mean.loss);
    // A signal to any rank stops them all after the same step.
    if (!world.any(signals->caught() != 0)) continue;
    const int signal = signals->caught() != 0 ? signals->caught() : SIGTERM;
    if (run) run->stop(signal);
    throw train::Stopped("stopped", signal);
  }
  signals.reset();
  if (run) training.report(*run);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  // Before the flags, as it sets the default of --threads.
  const reel::mpi::World world;
  if (world.rank() != 0 && std::freopen("/dev/null", "w", stdout) == nullptr) return 1;

  CLI::App app("Trains language_model's model on MPI's ranks", "data_parallel");
  example::TrainFlags flags{.run = {.out = "runs/data_parallel", .stop_on_signals = false}};
  add_train_flags(app, flags);
  program::set_action(app, [&] { example::train_on(world, flags); });
  return program::run(app, argc, argv);
}
