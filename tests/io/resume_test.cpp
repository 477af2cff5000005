#include "io/scratch.hpp"

using namespace reel;
using namespace reel::test;

namespace {

NamedTensors training_state(const NamedTensors& model, optim::Optimizer& optimizer) {
  NamedTensors state;
  state.add_all(model, "model.");
  state.add_all(optimizer.state(), "optimizer.");
  return state;
}

/// Runs up to step `stop`, from the checkpoint at `path` if there is one, and saves there.
void run_until(Dim stop, const std::string& path, const NamedTensors& state,
               const std::function<void(Dim)>& take_step) {
  Dim step = 0;
  if (std::filesystem::exists(path)) {
    assign(state, load(path));
    step = std::stoll(load_metadata(path).at("step"));
  }
  for (; step < stop; ++step) take_step(step);
  save(state, path, {.metadata = {{"step", std::to_string(step)}}});
}

void descend_parabola(Dim stop, const std::string& path) {
  const Tensor p = variable(f64({1}));
  const NamedTensors model{{"p", p}};
  optim::Adam optimizer(model, {.learning_rate = 0.1});
  run_until(stop, path, training_state(model, optimizer),
            [&](Dim) { optimizer.step(backward(square(p), model)); });
}

/// Five samples in shuffled batches of two, so an epoch has three steps.
void train_language_model(Dim stop, const std::string& path) {
  const nn::LanguageModel model(nn::Scope::root({.seed = 1}), {.vocab = 7,
                                                               .max_length = 4,
                                                               .decoder = {.dim = 8,
                                                                           .depth = 2,
                                                                           .heads = 2,
                                                                           .attention_dropout = 0.2,
                                                                           .layer_dropout = 0.3},
                                                               .embedding_dropout = 0.2});
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.01});
  const Tensor samples = randint(Key(2), {5, 5}, 0, 7);
  run_until(stop, path, training_state(model.state(), optimizer), [&](Dim step) {
    const Tensor order = permutation(Key(3).fold(step / 3), 5);
    const Tensor batch = index_select(samples, 0, slice(order, 0, step % 3 * 2, step % 3 * 2 + 2));
    const Tensor logits = model(slice(batch, 1, 0, 4), nn::Pass::training(Key(4).fold(step)));
    Gradients gradients =
        backward(cross_entropy(logits, slice(batch, 1, 1, 5)), model.parameters());
    clip_norm(gradients, 1);
    optimizer.step(gradients, optim::cosine_schedule(step, {.steps = 7, .warmup = 2}));
  });
}

}  // namespace

TEST_CASE("Adam resumed from a file ends on the same bits as a straight run") {
  const Scratch straight;
  const Scratch resumed;
  descend_parabola(4, straight.path);
  descend_parabola(2, resumed.path);
  descend_parabola(4, resumed.path);
  CHECK_CLOSE(load(resumed.path).at("model.p"), f64({0.6039390606}), 1e-10);
  CHECK(resumed.bytes() == straight.bytes());
}

TEST_CASE("a run with dropout, shuffling and a schedule can stop after every step") {
  const Scratch straight;
  const Scratch resumed;
  train_language_model(7, straight.path);
  for (Dim stop = 0; stop < 7; ++stop) train_language_model(stop, resumed.path);
  CHECK_FALSE((resumed.bytes() == straight.bytes()));
  train_language_model(7, resumed.path);
  CHECK((resumed.bytes() == straight.bytes()));
}
