// Squeezes images through a code of 32 numbers, and compares what comes back with what 32
// principal components can do.
#include "common/checkpoints.hpp"
#include "common/loss_files.hpp"
#include "common/png.hpp"
#include "model.hpp"
#include "principal_components.hpp"

namespace example {
namespace {

constexpr const char* picture_file = "reconstructions.png";

struct Flags {
  RunFlags run{.steps = 300};
  CheckpointFlags checkpoints{};
  std::string data{};
  std::string out = "runs/autoencoder";
};

History train(const nn::Sequential& model, const Images& all, const Flags& flags) {
  const Tensor& images = all.training;
  constexpr Dim batch = 16;
  const Dim steps = flags.run.steps;
  const Key seed(flags.run.seed);
  const reel::NamedTensors parameters = model.parameters();
  const reel::NamedTensors matrices =
      parameters.filter([](const reel::NamedTensor& entry) { return entry.tensor.rank() == 2; });
  // With Muon on the matrices, half as many steps do as well as with Adam alone.
  optim::Muon muon(matrices, {.learning_rate = 0.03, .momentum = 0.9, .weight_decay = 0});
  optim::Adam adam(parameters.without(matrices), {.learning_rate = 0.01, .beta2 = 0.99});
  const optim::DecayOptions schedule{.steps = steps, .warmup = steps / 20};

  reel::Metadata identity = run_identity(flags.run, {{"the images", fingerprint(images)}});
  add_all_data(identity, flags.out, fingerprint(all.test));
  Checkpoints checkpoints(flags.checkpoints,
                          {flags.out, identity, {model.state(), {&muon, &adam}}});
  Progress progress(steps, batch, "images", checkpoints.history());
  for (Dim step = checkpoints.step(); step < steps; ++step) {
    const Key key = seed.fold(step);
    const Tensor x = index_select(images, 0, randint(key.fold("batch"), batch, 0, images.size(0)));
    const Tensor loss = mse_loss(model(x, nn::Pass::training(key)), x);

    const reel::Gradients gradients = backward(loss, parameters);
    muon.step(gradients, linear_schedule(step, schedule));
    adam.step(gradients, linear_schedule(step, schedule));
    progress.add(loss.item<double>());
    checkpoints.after_step(progress.history());
  }
  checkpoints.finish(progress.history());
  return progress.history();
}

Tensor reconstruct(const nn::Sequential& model, const Tensor& images) {
  constexpr Dim batch = 100;
  const reel::NoGrad no_grad;
  std::vector<Tensor> parts;
  for (Dim start = 0; start < images.size(0); start += batch) {
    parts.push_back(model(slice(images, 0, start, start + batch), nn::Pass::inference()));
  }
  return concat(parts, 0);
}

void run(const Flags& flags) {
  const Key seed(flags.run.seed);
  const Images images =
      flags.data.empty() ? generate_shapes(seed.fold("shapes")) : read_images(flags.data);
  prepare_output(flags.out, {picture_file, weights_file, loss_table_file, loss_curve_file});

  const nn::Sequential model = make_autoencoder(nn::Scope::root({.seed = flags.run.seed}));
  fmt::print("Images: {}, {} to train on and {} to test\n{}\n",
             flags.data.empty() ? "generated shapes" : flags.data, images.training.size(0),
             images.test.size(0), model.summary());
  const History history = train(model, images, flags);
  reel::save(model.state(), flags.out + "/" + weights_file);

  const Tensor decoded = reconstruct(model, images.test);
  const Tensor projected = PrincipalComponents(images.training, code_size)(images.test);
  const auto error = mse_loss(decoded, images.test).item<double>();
  const auto pca_error = mse_loss(projected, images.test).item<double>();
  fmt::print("Mean squared error on the test images: {:.5f}\n", error);
  fmt::print("With {} principal components instead:  {:.5f}\n", code_size, pca_error);

  const std::string picture = flags.out + "/" + picture_file;
  const auto first = [](const Tensor& all) { return squeeze(slice(all, 0, 0, 16), 1); };
  write_png(picture, reel::stack({first(images.test), first(decoded), first(projected)}, 0));
  write_losses(flags.out, history.losses, {"principal components", pca_error});
  fmt::print("{} has rows of originals, reconstructions and principal components\n", picture);
  if (flags.run.json) {
    print_json({{"test_error", error},
                {"pca_error", pca_error},
                {"parameters", model.parameters().numel()},
                {"train_seconds", history.seconds}});
  }
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  example::Flags flags;
  const std::vector<example::Flag> own{
      {"--data", &flags.data, "A folder with Fashion-MNIST's files; by default, generated shapes"},
      {"--out", &flags.out, "The folder for the picture, the model and its losses"}};
  return example::run_program(
      argc, argv,
      {"autoencoder", "Trains a convolutional autoencoder with attention",
       with_run_flags(flags.run, with_checkpoint_flags(flags.checkpoints, own)),
       [&] { example::run(flags); }});
}
