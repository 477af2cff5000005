// Fine-tuning an encoder: the part that is the same for every task.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/require.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/optim/adam.hpp"
#include "reel/optim/schedules.hpp"
#include "reel/train/batches.hpp"
#include "reel/train/split.hpp"
#include "train/finetune_identity.hpp"
#include "train/labels.hpp"
#include "train/steps.hpp"

namespace reel::train {

using namespace reel::detail;

namespace {

/// A step's examples run in parts of so many tokens, which bounds its memory.
constexpr Dim tokens_in_part = 2048;
constexpr double new_head_rate = 5e-4;

void check_task_options(const TaskRules& rules, const FinetuneTaskOptions& o) {
  require(rules.loss != nullptr, "there is no training for the task {}", rules.name);
  require(!o.data.empty(), "there is no file of data");
  for (const auto& [name, size] :
       {std::pair("epochs", o.epochs), {"steps", o.steps}, {"batch", o.batch}}) {
    require(size >= 0 && size <= 1'000'000'000, "{} must be from 0 to 10^9, not {}", name, size);
  }
  require(o.epochs == 0 || o.steps == 0, "give epochs or steps, not both");
  require(o.hold_out == 0 || o.validation.empty(), "give validation or hold_out, not both");
  require(!o.problem || &rules == &classify_rules,
          "only the task classify has a problem to choose");
  require(std::isfinite(o.learning_rate) && o.learning_rate >= 0,
          "learning_rate must be finite and at least 0, not {}", o.learning_rate);
  require(o.lora || !is_storage_only(o.model.dtype), "{} weights are frozen, so they need lora",
          o.model.dtype);
}

/// Moves a random share of the rows out of `data`.
TextData take_held_out(TextData& data, Key key, double share) {
  const Split<std::vector<Dim>> parts = hold_out(key, std::ssize(data.rows), share);
  std::vector<TextRow> all = std::exchange(data.rows, {});
  TextData held_out = data;
  for (const Dim row : parts.training) data.rows.push_back(std::move(all[row]));
  for (const Dim row : parts.validation) held_out.rows.push_back(std::move(all[row]));
  return held_out;
}

nn::Head head_for(nn::Task task, const TextData& data, const nn::Head& stored) {
  const TaskRules& rules = rules_of(task);
  if (rules.labels == nullptr) return {task};
  nn::Head wanted{task, rules.labels(data), data.problem};
  const auto is_stored = [&](const std::string& label) {
    return std::count(stored.labels.begin(), stored.labels.end(), label) > 0;
  };
  // Numbers go by their place, so their names do not matter.
  const bool fits = data.problem == nn::Problem::regression
                        ? stored.labels.size() == wanted.labels.size()
                        : std::all_of(wanted.labels.begin(), wanted.labels.end(), is_stored);
  return fits && stored.task == task && stored.problem == data.problem ? stored : wanted;
}

/// Fills in the batch, the steps and the rate. Little data gets small batches and more epochs, as a
/// model needs a few hundred steps to learn anything, and a large model gets a low rate.
FinetuneTaskOptions with_defaults(FinetuneTaskOptions o, const TaskRules& rules, Dim examples,
                                  const nn::StackOptions& stack) {
  const TaskDefaults& usual = rules.defaults;
  if (o.batch == 0) {
    o.batch = std::clamp<Dim>(examples / 128, rules.compares_examples ? 16 : 8, usual.batch);
  }
  const Dim per_epoch = 1 + (examples - 1) / o.batch;
  if (o.epochs == 0) o.epochs = std::clamp<Dim>(200 / per_epoch, usual.epochs, 5 * usual.epochs);
  if (o.steps == 0) o.steps = o.epochs * per_epoch;
  if (o.learning_rate == 0) {
    const double smallness = 6 * 768 / static_cast<double>(stack.depth * stack.dim);
    o.learning_rate = usual.learning_rate * std::clamp(smallness, 0.2, 2.0) * (o.lora ? 8 : 1);
  }
  return o;
}

struct Spread {
  double mean = 0;
  double deviation = 1;
};

Spread spread_of_numbers(const std::vector<TaskExample>& examples) {
  std::vector<double> all;
  for (const TaskExample& e : examples) all.insert(all.end(), e.numbers.begin(), e.numbers.end());
  const auto count = static_cast<double>(all.size());
  double mean = 0;
  double variance = 0;
  for (const double x : all) mean += x / count;
  for (const double x : all) variance += (x - mean) * (x - mean) / count;
  return {mean, variance > 0 ? std::sqrt(variance) : 1};
}

/// What the files lacked learns faster than the rest. A new layer for numbers starts at their mean
/// and learns at their scale, which is as good as standardising them and leaves a plain model.
std::vector<optim::Group<optim::AdamWOptions>> prepare_groups(const nn::TextModel& model,
                                                              const NamedTensors& parameters,
                                                              double rate, const Spread& spread) {
  const std::vector<std::string> names = model.pretrained().info().new_parameters;
  const NamedTensors fresh = parameters.filter([&](const NamedTensor& entry) {
    return std::count(names.begin(), names.end(), entry.name) > 0;
  });
  const NamedTensors last = fresh.matching("task_head.output.*");
  if (model.head().problem == nn::Problem::regression) {
    const NoGrad no_grad;
    for (const NamedTensor& entry : last) {
      const Tensor& x = entry.tensor;
      assign(x, x * spread.deviation + (x.rank() == 1 ? spread.mean : 0));
    }
  }
  const double head_rate = std::max(rate, new_head_rate);
  std::vector<optim::Group<optim::AdamWOptions>> groups;
  for (const auto& [group, group_rate] : {std::pair(parameters.without(fresh), rate),
                                          {fresh.without(last), head_rate},
                                          {last, head_rate * spread.deviation}}) {
    if (!group.empty()) groups.push_back({group, {.learning_rate = group_rate, .weight_decay = 0}});
  }
  return groups;
}

std::string describe_scores(const Scores& scores) {
  std::string line;
  for (const auto& [name, value] : scores) {
    line += fmt::format("{}{} {:.4f}", line.empty() ? "" : ", ", name, value);
  }
  return line;
}

/// A step's loss, in which each part counts by its share of the targets.
LossParts task_loss_parts(const TaskRules& rules, const TaskBatch& whole, double scale) {
  const Dim tokens = rules.compares_examples ? std::numeric_limits<Dim>::max() : tokens_in_part;
  LossParts parts;
  for (const std::span<const Dim> rows : split_by_tokens(whole.examples, whole.rows, tokens)) {
    const TaskBatch part{whole.model, whole.examples, rows, whole.pass, whole.key};
    const double share = static_cast<double>(part.weight()) / static_cast<double>(whole.weight());
    parts.emplace_back(
        [&rules, part, factor = share * scale] { return rules.loss(part) * factor; });
  }
  return parts;
}

}  // namespace

FinetuneTaskResult finetune_task(nn::Task task, const std::string& model, const std::string& out,
                                 const FinetuneTaskOptions& options, Where where) {
  const Frame frame("finetune_task", where);
  const TaskRules& rules = rules_of(task);
  check_task_options(rules, options);
  const MixedPrecision precision(options.precision);
  std::vector<std::string> outputs = saved_names(options.lora.has_value());
  require_run_folder(out, outputs);
  const nn::PretrainedInfo stored = nn::Pretrained::inspect(model, options.model);
  require(stored.encoder.has_value(),
          "a task needs an encoder such as BERT, and {} is a language model", stored.family);

  const Key seed(options.model.seed);
  TextData data = rules.read(options.data, options.columns, options.problem);
  nn::PretrainedOptions opening = options.model;
  opening.head = head_for(task, data, stored.encoder->head);
  if (options.warnings != nullptr) warn_of_odd_labels(task, data, *options.warnings);
  std::optional<TextData> held_out;
  if (options.hold_out != 0) {
    held_out = take_held_out(data, seed.fold("held out"), options.hold_out);
  }
  if (!options.validation.empty()) {
    held_out = rules.read(options.validation, options.columns, data.problem);
    if (rules.labels != nullptr) labels_as_in(*opening.head, *held_out, options.warnings);
  }

  nn::TextModel tuned = nn::TextModel::load(model, opening);
  nn::Pretrained& pretrained = tuned.pretrained();
  const nn::InputOptions input{.max_length = options.max_length};
  std::vector<TaskExample> examples;
  reporting_cuts(data, input, options.warnings,
                 [&](const auto& counted) { examples = rules.encode(tuned, data, counted); });
  require(!examples.empty(), "'{}' has no token to learn from", data.path);
  const FinetuneTaskOptions plan =
      with_defaults(options, rules, std::ssize(examples), tuned.encoder().options().encoder);

  const std::optional<nn::Lora> lora = prepare_parameters(pretrained, plan.lora);
  const NamedTensors parameters = lora ? lora->parameters() : tuned.encoder().parameters();
  claim_saved_names(pretrained, lora.has_value(), out, outputs);
  const bool is_regression = tuned.head().problem == nn::Problem::regression;
  const Spread spread = is_regression ? spread_of_numbers(examples) : Spread();
  optim::AdamW optimizer(prepare_groups(tuned, parameters, plan.learning_rate, spread));
  Run run(out, {parameters, {&optimizer}},
          {.steps = plan.steps,
           .identity = task_identity(plan, tuned, lora, examples),
           .outputs = outputs,
           .checkpoint_every = plan.checkpoint_every,
           .resume = plan.resume,
           .stop_on_signals = plan.stop_on_signals,
           .progress = {plan.progress, plan.batch, "examples"}});
  const Batches batches(seed.fold("order"), std::ssize(examples), plan.batch);
  const std::size_t labels = tuned.head().labels.size();
  run.note(fmt::format("Data: {} examples{}; {}", examples.size(),
                       labels > 1 ? fmt::format(" and {} labels", labels) : "", data.description));
  run.note(
      fmt::format("Training {} of {} parameters at a rate of {:.2g}, in batches of {}, with {} "
                  "steps in an epoch",
                  parameters.numel(), tuned.encoder().parameters().numel(), plan.learning_rate,
                  plan.batch, batches.per_epoch()));

  Scores scores;
  std::vector<Dim> rows;
  const auto loss = [&](Dim step, const nn::Pass& pass) {
    rows = batches.at(step);
    return task_loss_parts(rules, {tuned, examples, rows, pass, seed.fold("task").fold(step)},
                           1 / (spread.deviation * spread.deviation));
  };
  const auto schedule = [&](Dim step) {
    return optim::linear_schedule(step, {.steps = plan.steps, .warmup = plan.steps / 10});
  };
  const auto validate = [&] {
    if (!held_out || !run.every(batches.per_epoch())) return;
    scores = rules.score(tuned, *held_out, input, nullptr);
    for (const auto& [name, value] : scores) run.log("validation " + name, value);
    run.note(fmt::format("Validation after step {}: {}", run.step() + 1, describe_scores(scores)));
  };
  run_steps(run, optimizer, parameters, seed, {loss, schedule, validate});

  lora ? pretrained.save_adapter(*lora, out) : pretrained.save(out);
  if (held_out && scores.empty()) scores = rules.score(tuned, *held_out, input, nullptr);
  return {parameters.numel(), plan.steps, run.seconds(), run.metrics().smoothed("loss"), scores};
}

}  // namespace reel::train
