#include "reel/train/finetune.hpp"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "core/require.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/random.hpp"
#include "reel/optim/adam.hpp"
#include "reel/optim/schedules.hpp"
#include "reel/train/run.hpp"
#include "train/encode_examples.hpp"
#include "train/finetune_identity.hpp"
#include "train/steps.hpp"

namespace reel::train {

using namespace reel::detail;

namespace {

constexpr Dim training_window = 256;

/// The options, checked and with their defaults filled in.
FinetuneOptions completed(FinetuneOptions o) {
  require(!o.data.empty(), "there is no file of data");
  for (const auto& [name, size] : {std::pair("steps", o.steps),
                                   {"batch", o.batch},
                                   {"batches_per_step", o.batches_per_step}}) {
    require(size >= 1 && size <= 1'000'000'000, "{} must be from 1 to 10^9, not {}", name, size);
  }
  require(std::isfinite(o.learning_rate) && o.learning_rate >= 0,
          "learning_rate must be finite and at least 0, not {}", o.learning_rate);
  require(o.lora || !is_storage_only(o.model.dtype), "{} weights are frozen, so they need lora",
          o.model.dtype);
  if (o.learning_rate == 0) o.learning_rate = o.lora ? 5e-4 : 5e-5;
  return o;
}

/// Goes through the examples again and again, each time in a new order. `Shuffle` would give
/// another order than runs under way have begun with.
class ExampleOrder {
 public:
  ExampleOrder(Key key, const std::vector<TokenExample>& examples)
      : key_(key), examples_(examples) {}

  /// `first` counts across epochs.
  std::vector<TokenExample> take(Dim first, Dim count) {
    const Dim size = std::ssize(examples_);
    std::vector<TokenExample> chosen;
    for (Dim draw = first; draw < first + count; ++draw) {
      if (epoch_ != draw / size) {
        epoch_ = draw / size;
        order_ = permutation(key_.fold(epoch_), size).to_vector<Dim>();
      }
      chosen.push_back(examples_[order_[draw % size]]);
    }
    return chosen;
  }

 private:
  Key key_;
  const std::vector<TokenExample>& examples_;
  Dim epoch_ = -1;
  std::vector<Dim> order_;
};

void train_on_tokens(const nn::Pretrained& pretrained, const NamedTensors& parameters,
                     const std::vector<TokenExample>& data, const FinetuneOptions& options,
                     const FinetuneRules& rules, optim::AdamW& optimizer, Run& run) {
  const Dim count = options.batch * options.batches_per_step;
  const Key seed(options.model.seed);
  ExampleOrder order(seed.fold("order"), data);
  std::vector<TokenExample> examples;
  const auto loss = [&](Dim step, const nn::Pass& pass) {
    examples = order.take(step * count, count);
    // Each batch is divided by the whole step's targets, so that every token weighs the same.
    const Dim targets = count_targets(examples);
    LossParts parts;
    for (Dim first = 0; first < count; first += options.batch) {
      const auto batch = std::span(examples).subspan(first, options.batch);
      parts.emplace_back([=, &pretrained, &rules] {
        return (pretrained.start_token()
                    ? summed_loss(pretrained.model<nn::Transformer>(), batch, pass)
                    : rules.summed_loss(pretrained.model(), batch, pass)) /
               targets;
      });
    }
    return parts;
  };
  const auto schedule = [&](Dim step) {
    return optim::cosine_schedule(
        step, {.steps = options.steps, .warmup = options.steps / 20, .floor = 0.1});
  };
  run_steps(run, optimizer, parameters, seed, {loss, schedule});
}

std::string describe_data(const std::vector<TokenExample>& data, const FinetuneOptions& o) {
  std::string line =
      fmt::format("Data: {} examples, with {} tokens to predict", data.size(), count_targets(data));
  const Dim per_step = o.batch * o.batches_per_step;
  if (const Dim steps = 1 + (std::ssize(data) - 1) / per_step; steps > o.steps) {
    line += fmt::format("\nThis run sees {} of them; one pass over all takes {} steps",
                        o.steps * per_step, steps);
  }
  return line;
}

/// Generation stops at the model's end tokens, whatever the data has taught.
void warn_of_unknown_end(const nn::Pretrained& pretrained, const Tokenizer& tokenizer,
                         const std::vector<TokenExample>& data, std::ostream* warnings) {
  const std::optional<Dim> taught = taught_end_token(pretrained, tokenizer);
  const std::vector<Dim> ends = pretrained.end_tokens();
  if (warnings == nullptr || taught != data.front().ids.back() ||
      std::count(ends.begin(), ends.end(), *taught) > 0) {
    return;
  }
  *warnings << fmt::format(
      "The examples end with the tokenizer's {}. To make generation stop there, add {} to "
      "eos_token_id in the model's generation_config.json\n",
      tokenizer.token(*taught), *taught);
}

FinetuneResult finetune_language_model(const std::string& model, const std::string& out,
                                       FinetuneOptions options) {
  const MixedPrecision precision(options.precision);
  std::vector<std::string> outputs = saved_names(options.lora.has_value());
  require_run_folder(out, outputs);
  const std::optional<Metadata> saved = saved_identity(out);
  const FinetuneRules& rules = finetune_rules_of(saved);

  options.model.v1_rules = rules.v1_settings;
  nn::Pretrained pretrained = nn::Pretrained::load(model, options.model);
  const bool has_encoder = pretrained.info().transformer.has_value();
  const nn::Module& network = has_encoder ? pretrained.model<nn::Module>() : pretrained.model();
  const Tokenizer tokenizer = rules.load_tokenizer(pretrained.info().tokenizer_folder);
  const auto read = [&](const std::string& path) {
    return rules.read(path, pretrained, tokenizer,
                      {options.context, training_window, options.warnings});
  };
  const std::vector<TokenExample> data = read(options.data);
  const auto held_out =
      options.validation.empty() ? std::vector<TokenExample>() : read(options.validation);
  const std::optional<nn::Lora> lora = prepare_parameters(pretrained, options.lora);
  const NamedTensors parameters = lora ? lora->parameters() : network.parameters();
  claim_saved_names(pretrained, lora.has_value(), out, outputs);

  const auto validate = [&] {
    return has_encoder
               ? perplexity(pretrained.model<nn::Transformer>(), held_out, {options.progress})
               : perplexity(pretrained.model(), held_out, {options.progress});
  };
  const bool shows_before = !held_out.empty() && options.progress != nullptr;
  // This may take minutes, and once there is a Run, Ctrl-C waits for its next step.
  std::optional<Perplexity> before;
  if (shows_before && !saved) before = validate();

  optim::AdamW optimizer(parameters, {.learning_rate = options.learning_rate, .weight_decay = 0});
  const Dim tokens_per_step =
      options.batch * options.batches_per_step * (count_targets(data) / std::ssize(data));
  Run run(out, {parameters, {&optimizer}},
          {.steps = options.steps,
           .identity = finetune_identity(options, pretrained, lora, data, saved),
           .outputs = outputs,
           .checkpoint_every = options.checkpoint_every,
           .resume = options.resume,
           .stop_on_signals = options.stop_on_signals,
           .progress = {options.progress, tokens_per_step, "tokens"}});
  if (!has_encoder) warn_of_unknown_end(pretrained, tokenizer, data, options.warnings);
  run.note(describe_data(data, options));
  run.note(fmt::format("Training {} of {} parameters", parameters.numel(),
                       network.parameters().numel()));
  if (shows_before && run.step() == 0) {
    run.note(
        fmt::format("Validation perplexity before: {:.2f}", (before ? *before : validate()).value));
  }

  train_on_tokens(pretrained, parameters, data, options, rules, optimizer, run);
  lora ? pretrained.save_adapter(*lora, out) : pretrained.save(out);
  FinetuneResult result{parameters.numel(), options.steps, run.seconds(),
                        run.metrics().smoothed("loss")};
  if (!held_out.empty()) result.validation = validate();
  run.set_level(result.validation ? Level{"validation loss", result.validation->loss}
                                  : Level{"last loss", result.last_loss});
  return result;
}

}  // namespace

FinetuneResult finetune(const std::string& model, const std::string& out,
                        const FinetuneOptions& options, Where where) {
  const Frame frame("finetune", where);
  return finetune_language_model(model, out, completed(options));
}

}  // namespace reel::train
