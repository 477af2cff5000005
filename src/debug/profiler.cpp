#include "reel/profiler.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "core/require.hpp"
#include "core/timeline.hpp"
#include "reel/runtime.hpp"

namespace reel {

using namespace detail;

namespace {

using Event = Timeline::Event;

std::string op_name(const Event& event) {
  if (event.kind == Timeline::Kind::module) return "(between ops)";
  return (event.kind == Timeline::Kind::derivative ? "backward of " : "") +
         std::string(event.site.called_op);
}

std::string module_name(const Event& event) {
  if (!event.site.module) return "(no module)";
  return event.site.module->empty() ? "(root)" : *event.site.module;
}

/// `is_call` says which of a row's events count as its calls.
std::vector<ProfileRow> totals(const Timeline& timeline, std::string (*name_of)(const Event&),
                               bool (*is_call)(const Event&)) {
  std::map<std::string, ProfileRow> named;
  for (const Event& event : timeline.events) {
    ProfileRow& row = named[name_of(event)];
    row.calls += is_call(event) ? 1 : 0;
    row.seconds += std::max(event.duration - event.nested, 0.0);
    row.flops += event.flops;
    row.bytes += event.bytes;
  }
  std::vector<ProfileRow> rows;
  for (auto& [name, row] : named) {
    row.name = name;
    rows.push_back(std::move(row));
  }
  std::stable_sort(rows.begin(), rows.end(),
                   [](const ProfileRow& a, const ProfileRow& b) { return a.seconds > b.seconds; });
  return rows;
}

std::string section(const char* title, std::vector<ProfileRow> rows, Dim shown) {
  double total = 0;
  for (const ProfileRow& row : rows) total += row.seconds;
  rows.resize(static_cast<std::size_t>(std::clamp<Dim>(shown, 0, std::ssize(rows))));
  std::size_t width = 8;
  for (const ProfileRow& row : rows) width = std::max(width, row.name.size());
  std::string text = fmt::format("{:<{}} {:>7} {:>10} {:>6} {:>8} {:>10} {:>7}\n", title, width,
                                 "calls", "ms", "share", "GFLOP/s", "MB", "GB/s");
  for (const ProfileRow& row : rows) {
    const auto rate = [&](double amount) {
      return amount > 0 && row.seconds > 0 ? fmt::format("{:.1f}", amount / row.seconds / 1e9) : "";
    };
    text += fmt::format("{:<{}} {:>7} {:>10.2f} {:>5.1f}% {:>8} {:>10.1f} {:>7}\n", row.name, width,
                        row.calls, row.seconds * 1e3, total > 0 ? 100 * row.seconds / total : 0,
                        rate(row.flops), row.bytes / 1e6, rate(row.bytes));
  }
  return text;
}

}  // namespace

Profiler::Profiler(Where where) : timeline_(std::make_unique<Timeline>()) {
  const Frame frame("Profiler", where);
  require(Timeline::current() == nullptr, "another profiler is recording on this thread");
  timeline_->live_bytes = [] { return memory_stats().live_bytes; };
  Timeline::current() = timeline_.get();
}

Profiler::~Profiler() { stop(); }

void Profiler::stop() {
  if (Timeline::current() == timeline_.get()) Timeline::current() = nullptr;
}

std::vector<ProfileRow> Profiler::by_op() const {
  return totals(*timeline_, op_name, [](const Event&) { return true; });
}

std::vector<ProfileRow> Profiler::by_module() const {
  return totals(*timeline_, module_name, [](const Event& event) {
    return event.kind == Timeline::Kind::module || !event.site.module;
  });
}

std::string Profiler::table(Dim rows) const {
  const MemoryStats memory = memory_stats();
  return fmt::format("{}\n{}\nmemory: {:.1f} MB now, {:.1f} MB at the peak\n",
                     section("op", by_op(), rows), section("module", by_module(), rows),
                     static_cast<double>(memory.live_bytes) / 1e6,
                     static_cast<double>(memory.peak_bytes) / 1e6);
}

std::string Profiler::chrome_trace() const {
  using nlohmann::json;
  json events = json::array();
  for (const Event& event : timeline_->events) {
    const bool is_module = event.kind == Timeline::Kind::module;
    const std::string line = fmt::format("{}:{}", event.site.where.file(), event.site.where.line());
    events.push_back({{"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"name", is_module ? module_name(event) : op_name(event)},
                      {"cat", is_module ? "module" : "op"},
                      {"ts", event.start * 1e6},
                      {"dur", event.duration * 1e6},
                      {"args",
                       {{"module", module_name(event)},
                        {"line", line},
                        {"flops", event.flops},
                        {"bytes", event.bytes}}}});
    events.push_back({{"ph", "C"},
                      {"pid", 0},
                      {"name", "memory"},
                      {"ts", (event.start + event.duration) * 1e6},
                      {"args", {{"bytes", event.live_bytes}}}});
  }
  return json{{"traceEvents", std::move(events)}}.dump(-1, ' ', false,
                                                       json::error_handler_t::replace);
}

}  // namespace reel
