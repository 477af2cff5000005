#include "train/task.hpp"

#include <array>
#include <ostream>
#include <set>

#include "core/require.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel::detail {

const TaskRules& rules_of(nn::Task task) {
  using nn::Task;
  static constexpr std::array<std::pair<Task, const TaskRules*>, 5> tasks{{
      {Task::classify, &classify_rules},
      {Task::tag, &tag_rules},
      {Task::embed, &embed_rules},
      {Task::mask, &mask_rules},
      {Task::answer, &answer_rules},
  }};
  for (const auto& [known, rules] : tasks) {
    if (known == task) return *rules;
  }
  refuse("there is no task {}", static_cast<int>(task));
}

std::vector<std::string> TextData::texts(std::size_t place) const {
  std::vector<std::string> all;
  for (const TextRow& row : rows) {
    if (place < row.texts.size()) all.push_back(row.texts[place]);
  }
  return all;
}

void TaskExample::add_to(nn::PackedTokens& tokens, std::size_t input) const {
  tokens.add(inputs[input].ids, inputs[input].types, unpooled.empty() ? 0 : unpooled[input]);
}

nn::PackedTokens TaskBatch::pack() const {
  nn::PackedTokens tokens;
  for (const Dim row : rows) examples[row].add_to(tokens, 0);
  return tokens;
}

Dim TaskBatch::weight() const {
  Dim total = 0;
  for (const Dim row : rows) total += examples[row].weight;
  return total;
}

Tensor TaskBatch::classes() const {
  std::vector<Dim> all;
  for (const Dim row : rows) {
    all.insert(all.end(), examples[row].classes.begin(), examples[row].classes.end());
  }
  return to_device(from_values(all), model.network().scope().options().device);
}

Tensor TaskBatch::numbers() const {
  std::vector<double> all;
  for (const Dim row : rows) {
    all.insert(all.end(), examples[row].numbers.begin(), examples[row].numbers.end());
  }
  const TensorOptions kind = model.network().scope().options();
  return to_device(cast(from_values(all), kind.dtype), kind.device);
}

std::vector<std::span<const Dim>> split_by_tokens(const std::vector<TaskExample>& examples,
                                                  std::span<const Dim> rows, Dim tokens) {
  std::vector<std::span<const Dim>> parts;
  Dim used = 0;
  for (std::size_t i = 0, first = 0; i < rows.size(); ++i) {
    const Dim size = std::ssize(examples[rows[i]].inputs[0].ids);
    if (i == 0 || used + size > tokens) {
      parts.emplace_back();
      first = i;
      used = 0;
    }
    parts.back() = rows.subspan(first, i + 1 - first);
    used += size;
  }
  return parts;
}

void reporting_cuts(const TextData& data, nn::InputOptions input, std::ostream* warnings,
                    const std::function<void(const nn::InputOptions&)>& work) {
  std::set<Dim> cut;
  input.on_cut = [&cut, callers = input.on_cut](Dim row) {
    if (cut.insert(row).second && callers) callers(row);
  };
  work(input);
  if (warnings == nullptr || cut.empty()) return;
  const Dim line = data.rows[*cut.begin()].line;
  *warnings << fmt::format("{}: {} of the rows are too long and were cut, the first {}\n",
                           data.path, cut.size(),
                           line > 0 ? fmt::format("on line {}", line)
                                    : fmt::format("being number {}", *cut.begin() + 1));
}

}  // namespace reel::detail

reel::train::Evaluation reel::train::evaluate(const nn::TextModel& model, const std::string& data,
                                              const EvaluateOptions& options, Where where) {
  const Frame frame("evaluate", where);
  detail::require(options.input.pairs.empty(), "the pairs come from the file, so give none");
  const detail::TaskRules& rules = detail::rules_of(model.head().task);
  const bool has_one_output = model.head().labels.size() == 1;
  const detail::TextData rows = rules.read(
      data, options.columns,
      has_one_output && model.head().problem == nn::Problem::single_label ? nn::Problem::regression
                                                                          : model.head().problem);
  Evaluation result{std::ssize(rows.rows)};
  detail::reporting_cuts(rows, options.input, options.warnings, [&](const auto& input) {
    result.scores = rules.score(model, rows, input, options.warnings);
  });
  return result;
}
