#include "train/task_run.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/require.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/optim/adam.hpp"
#include "reel/optim/schedules.hpp"
#include "reel/train/batches.hpp"
#include "train/finetune_identity.hpp"

namespace reel::detail {

using train::FinetuneOptions;
using train::Scores;

namespace {

constexpr double new_head_rate = 5e-4;

/// Fills in the batch, the steps and the rate. Little data gets small batches and more epochs, as a
/// model needs a few hundred steps to learn anything, and a large model gets a low rate.
FinetuneOptions with_defaults(FinetuneOptions o, const TaskJob& job) {
  const TaskDefaults& usual = job.defaults;
  if (o.batch == 0) {
    o.batch = std::clamp<Dim>(job.examples / 128, usual.least_batch, usual.batch);
  }
  const Dim per_epoch = 1 + (job.examples - 1) / o.batch;
  if (o.epochs == 0) o.epochs = std::clamp<Dim>(200 / per_epoch, usual.epochs, 5 * usual.epochs);
  if (o.steps == 0) o.steps = o.epochs * per_epoch;
  if (o.learning_rate == 0) {
    const double smallness = 6 * 768 / static_cast<double>(job.stack.depth * job.stack.dim);
    o.learning_rate = usual.learning_rate * std::clamp(smallness, 0.2, 2.0) * (o.lora ? 8 : 1);
  }
  return o;
}

/// What the files lacked learns faster than the rest. A new layer for numbers starts at their mean
/// and learns at their scale, which is as good as standardising them and leaves a plain model.
std::vector<optim::Group<optim::AdamWOptions>> prepare_groups(const TaskJob& job,
                                                              const NamedTensors& parameters,
                                                              double rate) {
  const Spread& spread = job.spread;
  const std::vector<std::string> names = job.pretrained.info().new_parameters;
  const NamedTensors fresh = parameters.filter([&](const NamedTensor& entry) {
    return std::count(names.begin(), names.end(), entry.name) > 0;
  });
  const NamedTensors last = fresh.matching("task_head.output.*");
  if (job.head.problem == nn::Problem::regression) {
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

}  // namespace

std::optional<TextData> held_out_of(TextData& data, const FinetuneOptions& options,
                                    const std::function<TextData(const std::string&)>& read) {
  if (!options.validation.empty()) return read(options.validation);
  if (options.hold_out == 0) return std::nullopt;
  std::vector<TextRow> rows = take_held_out(data.rows, options);
  return TextData{data.path, data.description, std::move(rows), data.problem, data.number_names};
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

train::FinetuneResult run_task(const TaskJob& job, const std::string& out,
                               const FinetuneOptions& options) {
  const MixedPrecision precision(options.precision);
  const FinetuneOptions plan = with_defaults(options, job);
  const std::optional<nn::Lora> lora = prepare_parameters(job.pretrained, plan.lora);
  const NamedTensors all = job.pretrained.model<nn::Module>().parameters();
  const NamedTensors parameters = lora ? lora->parameters() : all;
  std::vector<std::string> outputs = saved_names(lora.has_value());
  claim_saved_names(job.pretrained, lora.has_value(), out, outputs);
  optim::AdamW optimizer(prepare_groups(job, parameters, plan.learning_rate));
  train::Run run(out, {parameters, {&optimizer}},
                 {.steps = plan.steps,
                  .identity = task_identity(plan, job, lora),
                  .outputs = outputs,
                  .checkpoint_every = plan.checkpoint_every,
                  .resume = plan.resume,
                  .stop_on_signals = plan.stop_on_signals,
                  .progress = {plan.progress, plan.batch, "examples"}});
  const Key seed(options.model.seed);
  const train::Batches batches(seed.fold("order"), job.examples, plan.batch);
  const std::size_t labels = job.head.labels.size();
  run.note(fmt::format("Data: {} examples{}; {}", job.examples,
                       labels > 1 ? fmt::format(" and {} labels", labels) : "", job.description));
  run.note(fmt::format(
      "Training {} of {} parameters at a rate of {:.2g}, in batches of {}, with {} "
      "steps in an epoch",
      parameters.numel(), all.numel(), plan.learning_rate, plan.batch, batches.per_epoch()));

  Scores scores;
  std::vector<Dim> rows;
  const auto loss = [&](Dim step, const nn::Pass& pass) {
    rows = batches.at(step);
    return job.loss(rows, pass, seed.fold("task").fold(step));
  };
  const auto schedule = [&](Dim step) {
    return optim::linear_schedule(step, {.steps = plan.steps, .warmup = plan.steps / 10});
  };
  const auto validate = [&] {
    if (!job.score || !run.every(batches.per_epoch())) return;
    scores = job.score();
    for (const auto& [name, value] : scores) run.log("validation " + name, value);
    run.note(fmt::format("Validation after step {}: {}", run.step() + 1, describe_scores(scores)));
  };
  run_steps(run, optimizer, parameters, seed, {loss, schedule, validate});

  lora ? job.pretrained.save_adapter(*lora, out) : job.pretrained.save(out);
  if (job.score && scores.empty()) scores = job.score();
  return {parameters.numel(), plan.steps, run.seconds(), run.metrics().smoothed("loss"), scores};
}

}  // namespace reel::detail
