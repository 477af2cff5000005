#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sstream>

#include "common/loss_files.hpp"
#include "train.hpp"

namespace example {
namespace {

constexpr Dim training_window = 256;

void refuse_adapter_flags(const FinetuneFlags& flags, const char* reason) {
  const FinetuneFlags usual;
  for (const auto& [name, is_set] : {std::pair("--lora-rank", flags.rank != usual.rank),
                                     {"--lora-alpha", flags.alpha != usual.alpha},
                                     {"--lora-dropout", flags.lora_dropout != usual.lora_dropout},
                                     {"--targets", flags.targets != usual.targets}}) {
    if (is_set) refuse("{} {}", name, reason);
  }
}

void check_flags(const FinetuneFlags& flags) {
  if (!flags.lora && flags.model.weights == "bf16") {
    refuse("bf16 weights are frozen; add --lora, or leave out --weights");
  }
  if (!flags.lora) refuse_adapter_flags(flags, "needs --lora");
}

/// An adapter that came with the model is trained further with --lora, and otherwise merged.
reel::NamedTensors parameters_to_train(Model& model, const FinetuneFlags& flags) {
  nn::LanguageModel& network = model.pretrained.model();
  if (!flags.lora) {
    if (model.lora) model.lora->merge();
    network.unfreeze();
    return network.parameters();
  }
  if (model.lora) {
    refuse_adapter_flags(flags, "is for new adapters, and the model has one; merge it first");
  } else {
    nn::LoraOptions options{flags.rank, flags.alpha, flags.lora_dropout, {}};
    std::string list = flags.targets;
    std::replace(list.begin(), list.end(), ',', ' ');
    std::istringstream targets(list);
    for (std::string pattern; targets >> pattern;) options.targets.push_back(pattern);
    model.lora.emplace(network, options);
  }
  return model.lora->parameters();
}

/// The entry of the identity that stands for the weights. Version 1 took 64 values of each.
reel::Metadata::value_type weights_entry(const reel::NamedTensors& weights, Rules rules) {
  std::vector<Tensor> samples;
  std::string digests;
  for (const reel::NamedTensor& entry : weights) {
    const Tensor values = detach(entry.tensor);
    if (rules == Rules::v1) {
      samples.push_back(cast(slice(flatten(values), 0, 0, 64), reel::DType::f32));
    } else {
      digests += fingerprint(values);
    }
  }
  if (rules == Rules::v1) return {"the model", fingerprint(concat(samples, 0))};
  return {"the model's weights", fingerprint(digests)};
}

reel::Metadata identity_of(const FinetuneFlags& flags, const Model& model,
                           const std::vector<Example>& data, Rules rules) {
  std::vector<Dim> tokens;
  for (const Example& example : data) {
    tokens.push_back(-example.first_target);
    tokens.insert(tokens.end(), example.ids.begin(), example.ids.end());
  }
  std::string settings = reel::read_text(base_folder(flags.model.folder) + "/config.json");
  if (flags.lora) {
    settings += fmt::format("{}", model.lora->dropout());
    for (const nn::LoraLayer& layer : model.lora->layers())
      settings += fmt::format(" {}", layer.scale);
  }
  const std::string lora = fmt::format("rank {}, alpha {}, dropout {}, targets {}", flags.rank,
                                       flags.alpha, flags.lora_dropout, flags.targets);
  return {{"--lora", flags.lora ? lora : "off"},
          {"--batches-per-step", std::to_string(flags.batches_per_step)},
          {"--batch", std::to_string(flags.batch)},
          {"--learning-rate", fmt::format("{}", flags.learning_rate)},
          {"--seed", std::to_string(flags.run.seed)},
          {"--steps", std::to_string(flags.run.steps)},
          {"--weights", flags.model.weights},
          {"the data", fingerprint(reel::from_values(tokens))},
          weights_entry(model.pretrained.model().parameters(), rules),
          {"the model's settings", fingerprint(settings)}};
}

}  // namespace

void finetune_command(FinetuneFlags flags) {
  check_flags(flags);
  if (flags.learning_rate == 0) flags.learning_rate = flags.lora ? 5e-4 : 5e-5;
  const std::optional<reel::Metadata> saved = saved_identity(flags.out);
  const Rules rules = saved && saved->contains("the model") ? Rules::v1 : Rules::current;
  Model model = open_model(flags.model, {.seed = flags.run.seed, .checkpoint = flags.recompute});
  const nn::LanguageModel& network = model.pretrained.model();
  const auto read = [&](const std::string& path) {
    return read_examples(path, model, flags.context, training_window, rules);
  };
  const std::vector<Example> data = read(flags.data);
  const std::vector<Example> held_out =
      flags.validation.empty() ? std::vector<Example>() : read(flags.validation);
  const reel::NamedTensors parameters = parameters_to_train(model, flags);
  std::vector<std::string> outputs = model_files;
  outputs.insert(outputs.end(), {"adapter_config.json", loss_table_file, loss_curve_file});
  prepare_output(flags.out, outputs);

  optim::AdamW optimizer(parameters, {.learning_rate = flags.learning_rate, .weight_decay = 0});
  Checkpoints checkpoints(
      flags.checkpoints,
      {flags.out, identity_of(flags, model, data, rules), {parameters, {&optimizer}}});
  fmt::print("Data: {} examples, with {} tokens to predict\n", data.size(), count_targets(data));
  fmt::print("Training {} of {} parameters\n", parameters.numel(), network.parameters().numel());
  if (!held_out.empty() && checkpoints.step() == 0) {
    fmt::print("Validation perplexity before: {:.2f}\n", std::exp(evaluate(network, held_out)));
  }

  const History history = train(network, parameters, data, flags, optimizer, checkpoints);
  flags.lora ? model.pretrained.save_adapter(*model.lora, flags.out)
             : model.pretrained.save(flags.out);
  Level last{"last loss", smoothed_loss(history.losses, flags.run.steps)};
  if (!held_out.empty()) {
    last = {"validation loss", evaluate(network, held_out)};
    fmt::print("Validation perplexity after: {:.2f}\n", std::exp(last.loss));
  }
  write_losses(flags.out, history.losses, last);
  fmt::print("The {} and its losses are in {}\n", flags.lora ? "adapter" : "model", flags.out);
  if (flags.run.json) {
    print_json({{held_out.empty() ? "last_loss" : "validation_loss", last.loss},
                {"parameters", parameters.numel()},
                {"steps", flags.run.steps},
                {"train_seconds", history.seconds}});
  }
}

}  // namespace example
