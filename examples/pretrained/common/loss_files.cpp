#include "common/loss_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/progress.hpp"
#include "common/xml.hpp"
#include "reel/io.hpp"

namespace example {
namespace {

using reel::Dim;

// The plot's edges, in a picture of 720 by 420.
constexpr double left = 64;
constexpr double right = 696;
constexpr double top = 44;
constexpr double bottom = 368;

/// Maps values to pixels, and has a tick at each multiple of `tick`.
struct Axis {
  double low;
  double high;
  double tick;
  double first_pixel;
  double last_pixel;

  double operator()(double value) const {
    return first_pixel + (value - low) / (high - low) * (last_pixel - first_pixel);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; low + i * tick <= high + tick / 100; ++i) values.push_back(low + i * tick);
    return values;
  }
};

/// 1, 2 or 5 times a power of ten, that cuts `span` into at most eight parts.
double round_tick(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 8)));
  for (const double factor : {1, 2, 5}) {
    if (span <= 8 * factor * power) return factor * power;
  }
  return 10 * power;
}

Axis loss_axis(const std::vector<double>& losses, double level) {
  const double low = std::min(*std::ranges::min_element(losses), level);
  const double high = std::max({*std::ranges::max_element(losses), level, low + 1e-6});
  const double tick = round_tick(high - low);
  return {std::floor(low / tick) * tick, std::ceil(high / tick) * tick, tick, bottom, top};
}

std::string label(double x, double y, const char* anchor, const std::string& text,
                  const char* colour = "#444") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)"
                     "\n",
                     x, y, anchor, colour, xml_text(text));
}

std::string line(const std::string& points, const char* colour, const char* style = "") {
  return fmt::format("<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" {}/>\n", points, colour,
                     style);
}

std::string point(double x, double y) { return fmt::format("{:.1f},{:.1f} ", x, y); }

std::string grid(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double loss : y.ticks()) {
    svg += line(point(left, y(loss)) + point(right, y(loss)), "#e4e4e4");
    svg += label(left - 8, y(loss) + 4, "end", fmt::format("{:.6g}", loss));
  }
  for (const double step : x.ticks()) {
    svg += line(point(x(step), bottom) + point(x(step), bottom + 5), "#888");
    svg += label(x(step), bottom + 20, "middle", fmt::format("{:.0f}", step));
  }
  return svg + label((left + right) / 2, bottom + 42, "middle", "step");
}

std::string curve(const std::vector<double>& losses, const Level& level) {
  const Dim steps = std::ssize(losses);
  const auto last = static_cast<double>(steps);
  const Axis x{0, last, std::max(round_tick(last), 1.0), left, right};
  const Axis y = loss_axis(losses, level.loss);

  std::string raw;
  std::string smooth;
  for (Dim step = 1; step <= steps; step += 1 + steps / 2000) {
    const double across = x(static_cast<double>(step));
    raw += point(across, y(losses[static_cast<std::size_t>(step - 1)]));
    smooth += point(across, y(smoothed_loss(losses, step)));
  }
  return R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="420" viewBox="0 0 720 420")"
         R"( font-family="sans-serif" font-size="13"><rect width="720" height="420" fill="#fff"/>)"
         "\n" +
         grid(x, y) + line(raw, "#b9d3ec") + line(smooth, "#1f63a8", R"(stroke-width="2")") +
         line(point(left, y(level.loss)) + point(right, y(level.loss)), "#c4500f",
              R"(stroke-dasharray="6 4")") +
         label(left, top - 16, "start",
               fmt::format("training loss {:.4f}", smoothed_loss(losses, steps)), "#1f63a8") +
         label(right, top - 16, "end", fmt::format("{} {:.4f}", level.name, level.loss),
               "#c4500f") +
         "</svg>\n";
}

}  // namespace

void write_losses(const std::string& folder, const std::vector<double>& losses,
                  const Level& level) {
  std::string table = "step,loss\n";
  for (std::size_t i = 0; i < losses.size(); ++i) {
    table += fmt::format("{},{:.6f}\n", i + 1, losses[i]);
  }
  reel::write_file(folder + "/" + loss_table_file, table);
  reel::write_file(folder + "/" + loss_curve_file, curve(losses, level));
}

}  // namespace example
