// Pretrains a small GPT on a file from write_tokens, which may be larger than memory. However it is
// stopped, the same command goes on to the same bytes. Watch it with `tensorboard --logdir OUT`.
#include <iostream>
#include <reel/reel.hpp>
#include <reel/train.hpp>

using namespace reel;

int main(int argc, char** argv) try {
  if (argc != 5) fail("usage: pretrain TOKENIZER TOKENS OUT STEPS");
  const Dim steps = std::strtoll(argv[4], nullptr, 10);
  if (steps < 1 || std::to_string(steps) != argv[4]) fail("STEPS must be a whole number above 0");
  const Dim vocab = Tokenizer::load(argv[1]).size();
  const Tensor tokens = map_tokens(argv[2], vocab <= 65536 ? DType::u16 : DType::u32);
  const auto [training, validation] = train::hold_out_end(tokens, 0.01);
  const train::TokenWindowsOptions sizes{.batch = 8, .context = 64};
  const train::TokenWindows batches(Key(1), training, sizes);
  const train::WindowBatch held_out = train::TokenWindows(Key(2), validation, sizes).at(0);

  const nn::StackOptions stack{.dim = 128, .depth = 2, .heads = 4};
  const nn::LanguageModel model(nn::Scope::root(), {vocab, sizes.context, stack});
  optim::AdamW adam(model.parameters(), {.learning_rate = 2e-3});
  const optim::DecayOptions schedule{.steps = steps, .warmup = steps / 10};

  train::Run run(argv[3], {model.state(), {&adam}},
                 {.steps = steps,
                  .identity = {{"steps", argv[4]}, {"tokens", train::fingerprint(tokens)}},
                  .checkpoint_every = 1 + steps / 20,
                  .stop_on_signals = true,
                  .progress = {&std::cerr, sizes.batch * sizes.context, "tokens"},
                  .tensorboard = true,
                  .best = {.metric = "validation loss"}});
  while (run.next()) {
    const auto [inputs, targets] = batches.at(run.step());
    const Tensor loss = model.loss(inputs, targets, nn::Pass::training(Key(3).fold(run.step())));
    Gradients gradients = backward(loss, model.parameters());
    clip_norm(gradients, 1.0);
    adam.step(gradients, cosine_schedule(run.step(), schedule));
    run.log("loss", loss.item<double>());
    if (run.every(1 + steps / 10)) {
      const NoGrad no_grad;
      const Tensor score = model.loss(held_out.inputs, held_out.targets, nn::Pass::inference());
      run.keep_best(score.item<double>(), model.state());
    }
  }
  std::cout << "The best weights are in " << run.path("best.safetensors") << '\n';
} catch (const Error& error) {
  std::cerr << "pretrain: " << error.reason() << '\n';
  return 1;
}
