#include "reel/train/metrics.hpp"

#include <algorithm>
#include <limits>

#include "core/require.hpp"
#include "train/chart.hpp"

namespace reel::train {

using detail::loss_name;
using detail::require;

namespace {

std::string csv_cell(const std::string& name) {
  // A spreadsheet would run a cell that starts like a formula.
  std::string text = name.find_first_of("=+-@\t\r") == 0 ? "'" + name : name;
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace

void Metrics::add(const std::string& name, Dim step, double value, Where where) {
  const Frame frame("Metrics::add", where);
  require(!name.empty(), "a metric needs a name");
  require(step >= 0, "the step must not be negative, but is {}", step);
  std::vector<Measurement>& series = series_[name];
  if (!series.empty()) {
    require(step >= series.back().step, "'{}' has reached step {}, which is past {}", name,
            series.back().step, step);
    if (step == series.back().step) series.pop_back();
  }
  series.push_back({step, value});
}

std::vector<std::string> Metrics::names() const {
  std::vector<std::string> all;
  for (const auto& item : series_)
    all.insert(item.first == loss_name ? all.begin() : all.end(), item.first);
  return all;
}

std::vector<Measurement> Metrics::series(const std::string& name) const {
  return series_.contains(name) ? series_.at(name) : std::vector<Measurement>();
}

double Metrics::smoothed(const std::string& name) const {
  if (!series_.contains(name)) return std::numeric_limits<double>::quiet_NaN();
  return detail::smoothed_end(series_.at(name));
}

std::string Metrics::csv() const {
  std::string table = "step";
  struct Column {
    std::span<const Measurement> rest;
    bool is_loss;
  };
  std::vector<Column> columns;
  for (const std::string& name : names()) {
    table += ',' + csv_cell(name);
    columns.push_back({series_.at(name), name == loss_name});
  }
  for (table += '\n';; table += '\n') {
    std::optional<Dim> step;
    for (const Column& column : columns) {
      if (!column.rest.empty() && (!step || column.rest[0].step < *step))
        step = column.rest[0].step;
    }
    if (!step) return table;
    table += std::to_string(*step);
    for (Column& column : columns) {
      table += ',';
      if (column.rest.empty() || column.rest[0].step != *step) continue;
      // The others may be as small as a learning rate.
      const double value = column.rest[0].value;
      table += column.is_loss ? fmt::format("{:.6f}", value) : fmt::format("{:.9g}", value);
      column.rest = column.rest.subspan(1);
    }
  }
}

std::string Metrics::svg(const std::optional<Level>& level) const {
  std::vector<detail::Curve> curves;
  for (const std::string& name : names()) {
    if (name.ends_with(loss_name)) curves.push_back({name, series_.at(name)});
  }
  return detail::draw_chart(curves, level);
}

}  // namespace reel::train
