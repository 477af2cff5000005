// Fine-tuning a text encoder: the part that is the same for every task.
#include <cmath>
#include <limits>

#include "core/require.hpp"
#include "reel/ops/arithmetic.hpp"
#include "train/finetune_identity.hpp"
#include "train/labels.hpp"

namespace reel::detail {

using namespace reel::train;

namespace {

/// A step's examples run in parts of so many tokens, which bounds its memory.
constexpr Dim tokens_in_part = 2048;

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

FinetuneResult finetune_on_texts(const std::string& model, const nn::PretrainedInfo& stored,
                                 const std::string& out, const FinetuneOptions& options) {
  const nn::Task task = options.task.value();
  const TaskRules& rules = rules_of(task);
  require(rules.loss != nullptr, "there is no training for the task {}", rules.name);
  TextData data = rules.read(options.data, options.columns, options.problem);
  nn::PretrainedOptions opening = options.model;
  opening.head = head_for(task, data, stored.head.value_or(nn::Head()));
  if (options.warnings != nullptr) warn_of_odd_labels(task, data, *options.warnings);
  const std::optional<TextData> held_out = held_out_of(data, options, [&](const auto& path) {
    TextData rows = rules.read(path, options.columns, data.problem);
    if (rules.labels != nullptr) labels_as_in(*opening.head, rows, options.warnings);
    return rows;
  });

  nn::TextModel tuned(nn::Pretrained::load(model, opening));
  const nn::InputOptions input{.max_length = options.context};
  std::vector<TaskExample> examples;
  reporting_cuts(data, input, options.warnings,
                 [&](const auto& counted) { examples = rules.encode(tuned, data, counted); });
  require(!examples.empty(), "'{}' has no token to learn from", data.path);

  TaskJob job{.pretrained = tuned.pretrained(),
              .stack = tuned.network().options().encoder,
              .name = rules.name,
              .defaults = rules.defaults,
              .examples = std::ssize(examples),
              .description = data.description,
              .fingerprint = fingerprint_of_data(examples, tuned.head()),
              .head = tuned.head()};
  if (job.head.problem == nn::Problem::regression) job.spread = spread_of_numbers(examples);
  job.loss = [&](std::span<const Dim> rows, const nn::Pass& pass, Key key) {
    return task_loss_parts(rules, {tuned, examples, rows, pass, key},
                           1 / (job.spread.deviation * job.spread.deviation));
  };
  if (held_out) job.score = [&] { return rules.score(tuned, *held_out, input, nullptr); };
  return run_task(job, out, options);
}

}  // namespace reel::detail
