// reel's side of tests/reference/check_encoders.py. Each result is a file in the folder WORK.
//
// encoder_probe run WORK MODEL        what the model makes of WORK's texts.txt and pairs.txt
// encoder_probe tune WORK MODEL TASK  a step of training, with LoRA and in full, and each export
// encoder_probe own WORK              exports of models that are built from options
#include <filesystem>
#include <iostream>
#include <map>

#include "pretrained/own_models.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

nn::PackedTokens tokens_of(const nn::TextModel& model, const std::string& work) {
  nn::InputOptions options;
  if (std::filesystem::exists(work + "/pairs.txt")) options.pairs = read_lines(work + "/pairs.txt");
  return model.pack(read_lines(work + "/texts.txt"), options);
}

void record(const nn::TextModel& model, const std::string& work, const std::string& name) {
  const NoGrad no_grad;
  const nn::PackedTokens tokens = tokens_of(model, work);
  const Tensor outputs = model.network()(tokens, nn::Pass::inference());
  NamedTensors results{{"ids", from_values(tokens.ids())}, {"outputs", outputs}};
  if (model.head().labels.size() == 1) {
    results.add({"scores", activate(outputs, model.settings().score_activation)});
  }
  save(results, work + "/" + name + ".safetensors");
}

/// Adam's first step moves each parameter by the rate, whatever the scale of the loss.
void train_step(const nn::TextModel& model, const NamedTensors& parameters, const std::string& work,
                double rate) {
  const Tensor outputs = model.network()(tokens_of(model, work), nn::Pass::training(Key(1)));
  optim::Adam adam(parameters, {.learning_rate = rate});
  adam.step(backward(mean(square(outputs - 1)), parameters));
}

void tune(const std::string& work, const std::string& folder, const std::string& task) {
  using enum nn::Task;
  const std::map<std::string, nn::Head> heads{{"embed", {embed}},
                                              {"classify", {classify, {"a", "b", "c"}}},
                                              {"tag", {tag, {"O", "B-X", "I-X"}}},
                                              {"answer", {answer}},
                                              {"mask", {mask}}};
  nn::TextModel model(nn::Pretrained::load(folder, {.head = heads.at(task)}));
  nn::Lora lora(model.network());
  train_step(model, lora.parameters(), work, 1e-3);
  model.pretrained().save_adapter(lora, work + "/adapter");
  record(model, work, "adapter");

  lora.merge();
  model.pretrained().save(work + "/merged");

  model.network().unfreeze();
  train_step(model, model.network().parameters(), work, 1e-4);
  model.pretrained().save(work + "/full");
  record(model, work, "full");
}

void save_own_models(const std::string& work) {
  int count = 0;
  const auto saved = [&](const auto& model, const std::string& family) {
    std::string folder = work + "/" + std::to_string(++count) + "-" + family;
    nn::Pretrained::of(model, {.context_length = 32}).save(folder);
    return folder;
  };
  const Tensor ids = randint(Key(1), {1, 20}, 0, 15);
  for (const auto& own : test::own_language_models()) {
    nn::LanguageModel model(nn::Scope::root(), own.options);
    test::scramble(model);
    save({{"ids", ids}, {"outputs", model(ids, nn::Pass::inference())}},
         saved(model, own.family) + ".safetensors");
  }
  for (const auto& own : test::own_encoders()) {
    nn::TextEncoder model(nn::Scope::root(), own.options);
    test::scramble(model);
    saved(model, own.family);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "run") {
    record(nn::TextModel(nn::Pretrained::load(words[2])), words[1], "run");
  } else if (words.size() == 4 && words[0] == "tune") {
    tune(words[1], words[2], words[3]);
  } else if (words.size() == 2 && words[0] == "own") {
    save_own_models(words[1]);
  } else {
    fail("give run WORK MODEL, tune WORK MODEL TASK, or own WORK");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
