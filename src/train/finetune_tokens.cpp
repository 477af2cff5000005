// Fine-tuning a language model or an encoder-decoder, on the tokens that it is to write.
#include <algorithm>
#include <cmath>
#include <ostream>

#include "core/require.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/random.hpp"
#include "reel/optim/adam.hpp"
#include "reel/optim/schedules.hpp"
#include "reel/train/perplexity.hpp"
#include "reel/train/run.hpp"
#include "train/encode_examples.hpp"
#include "train/finetune_identity.hpp"
#include "train/finetune_kinds.hpp"
#include "train/steps.hpp"

namespace reel::detail {

using namespace reel::train;

namespace {

constexpr Dim training_window = 256;

FinetuneOptions with_token_defaults(FinetuneOptions o, Dim examples, bool has_encoder) {
  if (o.batch == 0) o.batch = 2;
  if (o.batches_per_step == 0) o.batches_per_step = 1;
  const Dim per_epoch = 1 + (examples - 1) / (o.batch * o.batches_per_step);
  if (o.steps == 0) o.steps = o.epochs > 0 ? o.epochs * per_epoch : 100;
  if (o.learning_rate == 0) o.learning_rate = o.lora ? 5e-4 : 5e-5;
  if (o.lora && o.lora->targets.empty()) {
    o.lora->targets = {"decoder.*"};
    if (has_encoder) o.lora->targets.emplace_back("encoder.*");
  }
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

}  // namespace

FinetuneResult finetune_on_tokens(const std::string& model, const nn::PretrainedInfo& stored,
                                  const std::string& out, const FinetuneOptions& given) {
  require(given.columns.text.empty() && given.columns.pair.empty() && given.columns.labels.empty(),
          "{} finds its columns by their names, and takes no choice of them",
          to_string(stored.kind));
  const MixedPrecision precision(given.precision);
  const std::optional<Metadata> saved = saved_identity(out);
  const FinetuneRules& rules = finetune_rules_of(saved);
  nn::Pretrained pretrained = nn::Pretrained::load(model, given.model);
  const bool has_encoder = stored.kind == nn::ModelKind::transformer;
  const nn::Module& network = has_encoder ? pretrained.model<nn::Module>() : pretrained.model();
  const Tokenizer tokenizer =
      rules.load_tokenizer(nn::Pretrained::find_tokenizer(model, given.model));
  const auto read = [&](const std::string& path) {
    return rules.read(path, pretrained, tokenizer,
                      {given.context, training_window, given.warnings});
  };
  std::vector<TokenExample> data = read(given.data);
  const std::vector<TokenExample> held_out =
      given.validation.empty() ? take_held_out(data, given) : read(given.validation);
  const FinetuneOptions options = with_token_defaults(given, std::ssize(data), has_encoder);

  std::vector<std::string> outputs = saved_names(options.lora.has_value());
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
  if (held_out.empty()) {
    run.set_level({"last loss", result.last_loss});
    return result;
  }
  const Perplexity after = validate();
  result.validation = {{"loss", after.loss}, {"perplexity", after.value}};
  run.set_level({"validation loss", after.loss});
  return result;
}

}  // namespace reel::detail
