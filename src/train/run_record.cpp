#include "train/run_record.hpp"

#include "core/require.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/factories.hpp"
#include "train/chart.hpp"

namespace reel::detail {
namespace {

// No variable of a program's own has a name that starts with "run:".
constexpr const char* seconds_name = "run:seconds";
constexpr const char* finished_name = "run:finished";
constexpr const char* out_of_steps_value = "out of steps";
constexpr const char* level_name = "run:level";
constexpr std::string_view metric_prefix = "run:metric:";
constexpr std::string_view output_prefix = "run:output:";
/// Version 1's examples kept only this, with one loss for each step.
constexpr const char* v1_losses_name = "run:losses";

void put_variable(RunPosition& position, const std::string& name, const std::string& text) {
  position.values[name] = text;
}

void put_variable(RunPosition& position, const std::string& name, const Tensor& tensor) {
  if (tensor.defined()) position.tensors.add({name, detach(tensor)});
}

/// As a tensor, a number comes back to the last bit.
template <Element Number>
void put_variable(RunPosition& position, const std::string& name, Number number) {
  put_variable(position, name, from_values<Number>({number}));
}

void get_variable(const RunPosition& position, const std::string& name, std::string& text) {
  require(position.values.contains(name), "the checkpoint has no value named '{}'", name);
  text = position.values.at(name);
}

void get_variable(const RunPosition& position, const std::string& name, Tensor& tensor) {
  tensor = position.tensors.contains(name) ? position.tensors.at(name) : Tensor();
}

template <Element Number>
void get_variable(const RunPosition& position, const std::string& name, Number& number) {
  require(position.tensors.contains(name), "the checkpoint has no value named '{}'", name);
  number = position.tensors.at(name).item<Number>();
}

train::Metrics metrics_in(const RunPosition& position) {
  train::Metrics metrics;
  for (const NamedTensor& entry : position.tensors) {
    if (entry.name == v1_losses_name) {
      Dim step = 0;
      for (const double loss : entry.tensor.to_vector<double>())
        metrics.add(loss_name, ++step, loss);
    } else if (entry.name.starts_with(metric_prefix)) {
      const std::string name = entry.name.substr(metric_prefix.size());
      const std::vector<double> pairs = entry.tensor.to_vector<double>();
      for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
        require(Scalar(pairs[i]).fits(DType::i64), "the checkpoint's '{}' has a bad step", name);
        metrics.add(name, static_cast<Dim>(pairs[i]), pairs[i + 1]);
      }
    }
  }
  return metrics;
}

}  // namespace

RunPosition to_position(const RunRecord& record, const RunVariables& variables) {
  RunPosition position{record.step};
  put_variable(position, seconds_name, record.seconds);
  if (record.state == RunState::ended) position.values[finished_name] = "yes";
  if (record.state == RunState::out_of_steps) position.values[finished_name] = out_of_steps_value;
  for (const std::string& name : record.metrics.names()) {
    std::vector<double> pairs;
    for (const train::Measurement& point : record.metrics.series(name)) {
      pairs.insert(pairs.end(), {static_cast<double>(point.step), point.value});
    }
    put_variable(position, std::string(metric_prefix) + name, from_values(pairs, {-1, 2}));
  }
  if (record.level) {
    put_variable(position, level_name, record.level->name);
    put_variable(position, level_name, record.level->value);
  }
  for (const std::string& name : record.outputs.value()) {
    position.values[std::string(output_prefix) + name] = "yes";
  }
  for (const auto& item : variables) {
    std::visit([&](const auto* variable) { put_variable(position, item.first, *variable); },
               item.second);
  }
  return position;
}

RunRecord from_position(const RunPosition& position, const RunVariables& variables) {
  RunRecord record{.step = position.step, .metrics = metrics_in(position)};
  if (const auto finished = position.values.find(finished_name);
      finished != position.values.end()) {
    record.state =
        finished->second == out_of_steps_value ? RunState::out_of_steps : RunState::ended;
  }
  get_variable(position, seconds_name, record.seconds);
  if (position.values.contains(level_name)) {
    record.level = {position.values.at(level_name)};
    get_variable(position, level_name, record.level->value);
  }
  for (const auto& item : position.values) {
    if (!item.first.starts_with(output_prefix)) continue;
    if (!record.outputs) record.outputs.emplace();
    record.outputs->insert(item.first.substr(output_prefix.size()));
  }
  for (const auto& item : variables) {
    std::visit([&](auto* variable) { get_variable(position, item.first, *variable); }, item.second);
  }
  return record;
}

}  // namespace reel::detail
