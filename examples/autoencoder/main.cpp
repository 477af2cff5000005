// Squeezes images through a code of 32 numbers, and compares what comes back with what 32
// principal components can do.
#include "common/run_flags.hpp"
#include "model.hpp"
#include "png.hpp"
#include "principal_components.hpp"

namespace example {
namespace {

constexpr const char* picture_file = "reconstructions.png";

Tensor reconstruct(const nn::Sequential& model, const Tensor& images) {
  constexpr Dim batch = 100;
  const reel::NoGrad no_grad;
  std::vector<Tensor> parts;
  for (Dim start = 0; start < images.size(0); start += batch) {
    parts.push_back(model(slice(images, 0, start, start + batch), nn::Pass::inference()));
  }
  return concat(parts, 0);
}

void report(const nn::Sequential& model, const Images& images, train::Run& run, bool as_json) {
  const Tensor decoded = reconstruct(model, images.test);
  const Tensor projected = PrincipalComponents(images.training, code_size)(images.test);
  const auto error = mse_loss(decoded, images.test).item<double>();
  const auto pca_error = mse_loss(projected, images.test).item<double>();
  fmt::print("Mean squared error on the test images: {:.5f}\n", error);
  fmt::print("With {} principal components instead:  {:.5f}\n", code_size, pca_error);

  const std::string picture = run.path(picture_file);
  const auto first = [](const Tensor& all) { return squeeze(slice(all, 0, 0, 16), 1); };
  write_png(picture, reel::stack({first(images.test), first(decoded), first(projected)}, 0));
  run.set_level({"principal components", pca_error});
  fmt::print("{} has rows of originals, reconstructions and principal components\n", picture);
  if (as_json) {
    print_json({{"test_error", error},
                {"pca_error", pca_error},
                {"parameters", model.parameters().numel()},
                {"train_seconds", run.seconds()}});
  }
}

void fit(const RunFlags& flags, const std::string& data) {
  constexpr Dim batch = 16;
  const Key seed(flags.seed);
  const Images images = data.empty() ? generate_shapes(seed.fold("shapes")) : read_images(data);
  const Dim count = images.training.size(0);
  const nn::Sequential model = make_autoencoder(nn::Scope::root({.seed = flags.seed}));
  const reel::NamedTensors parameters = model.parameters();
  const reel::NamedTensors matrices =
      parameters.filter([](const reel::NamedTensor& entry) { return entry.tensor.rank() == 2; });
  // With Muon on the matrices, half as many steps do as well as with Adam alone.
  optim::Muon muon(matrices, {.learning_rate = 0.03, .momentum = 0.9, .weight_decay = 0});
  optim::Adam adam(parameters.without(matrices), {.learning_rate = 0.01, .beta2 = 0.99});
  const optim::DecayOptions schedule{.steps = flags.steps, .warmup = flags.steps / 20};

  const train::RunOptions options{
      .identity = run_identity(flags, {{"the images", train::fingerprint(images.training)},
                                       {all_data_key, train::fingerprint(images.test)}}),
      .outputs = {weights_file, picture_file},
      .progress = {.per_step = batch, .unit = "images"}};
  train::Run run(flags.out, {model.state(), {&muon, &adam}}, with_flags(flags, options));
  fmt::print("Images: {}, {} to train on and {} to test\n{}\n",
             data.empty() ? "generated shapes" : data, count, images.test.size(0), model.summary());
  while (run.next()) {
    const Key key = seed.fold(run.step());
    const Tensor x = index_select(images.training, 0, randint(key.fold("batch"), batch, 0, count));
    const Tensor loss = mse_loss(model(x, nn::Pass::training(key)), x);

    const reel::Gradients gradients = backward(loss, parameters);
    muon.step(gradients, linear_schedule(run.step(), schedule));
    adam.step(gradients, linear_schedule(run.step(), schedule));
    run.log("loss", loss.item<double>());
  }
  reel::save(model.state(), run.path(weights_file));
  report(model, images, run, flags.json);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  CLI::App app("Trains a convolutional autoencoder with attention", "autoencoder");
  std::string data;
  app.add_option("--data", data,
                 "A folder with Fashion-MNIST's files; by default, generated shapes")
      ->check(program::not_empty());
  example::RunFlags flags{.out = "runs/autoencoder", .steps = 300};
  add_run_flags(app, flags);
  program::set_action(app, [&] { example::fit(flags, data); });
  return program::run(app, argc, argv);
}
