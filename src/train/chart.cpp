#include "train/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace reel {
namespace detail {
namespace {

using train::Level;
using train::Measurement;

// The plot's edges, in a picture of 720 by 420.
constexpr double plot_left = 64;
constexpr double plot_right = 696;
constexpr double plot_top = 44;
constexpr double plot_bottom = 368;

constexpr std::size_t most_points_drawn = 2000;
constexpr std::array other_colours{"#2a8a4a", "#8a3fa8", "#a8861f", "#1f9aa8"};

/// Maps values to pixels, and has a tick at each multiple of `tick`.
struct ChartAxis {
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

/// An axis over larger values would overflow.
bool can_draw(double value) { return std::abs(value) < 1e300; }

/// 1, 2 or 5 times a power of ten, that cuts `span` into at most eight parts.
double round_tick(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 8)));
  for (const double factor : {1, 2, 5}) {
    if (span <= 8 * factor * power) return factor * power;
  }
  return 10 * power;
}

ChartAxis value_axis(const std::vector<Curve>& curves, const std::optional<Level>& level) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  const auto cover = [&](double value) {
    if (!can_draw(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  };
  for (const Curve& curve : curves) {
    for (const Measurement& point : curve.points) cover(point.value);
  }
  if (level) cover(level->value);
  if (low > high) cover(0);
  high = std::max(high, low + std::max(1e-6, std::abs(low) * 1e-9));
  const double tick = round_tick(high - low);
  return {std::floor(low / tick) * tick, std::ceil(high / tick) * tick, tick, plot_bottom,
          plot_top};
}

ChartAxis step_axis(const std::vector<Curve>& curves) {
  double last = 1;
  for (const Curve& curve : curves)
    last = std::max(last, static_cast<double>(curve.points.back().step));
  return {0, last, std::max(round_tick(last), 1.0), plot_left, plot_right};
}

std::string svg_label(double x, double y, const char* anchor, const std::string& text,
                      const char* colour = "#444") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)"
                     "\n",
                     x, y, anchor, colour, train::escape_xml(text));
}

std::string svg_line(const std::string& points, const char* colour, const char* style = "") {
  return fmt::format("<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" {}/>\n", points, colour,
                     style);
}

std::string svg_point(double x, double y) { return fmt::format("{:.1f},{:.1f} ", x, y); }

std::string svg_grid(const ChartAxis& x, const ChartAxis& y) {
  std::string svg;
  for (const double value : y.ticks()) {
    svg += svg_line(svg_point(plot_left, y(value)) + svg_point(plot_right, y(value)), "#e4e4e4");
    svg += svg_label(plot_left - 8, y(value) + 4, "end", fmt::format("{:.6g}", value));
  }
  for (const double step : x.ticks()) {
    svg += svg_line(svg_point(x(step), plot_bottom) + svg_point(x(step), plot_bottom + 5), "#888");
    svg += svg_label(x(step), plot_bottom + 20, "middle", fmt::format("{:.0f}", step));
  }
  return svg + svg_label((plot_left + plot_right) / 2, plot_bottom + 42, "middle", "step");
}

std::string svg_points(const Curve& curve, const ChartAxis& x, const ChartAxis& y, bool smooths) {
  std::string points;
  const std::size_t count = curve.points.size();
  for (std::size_t i = 0; i < count; i += 1 + count / most_points_drawn) {
    const double value = smooths ? smoothed_end(curve.points.first(i + 1)) : curve.points[i].value;
    if (can_draw(value))
      points += svg_point(x(static_cast<double>(curve.points[i].step)), y(value));
  }
  return points;
}

}  // namespace

double smoothed_end(std::span<const Measurement> points) {
  // Early on a loss falls fast, and a long window would lag behind it.
  const std::size_t window = std::clamp<std::size_t>(points.size() / 10, 1, 50);
  double sum = 0;
  for (const Measurement& point : points.last(window)) sum += point.value;
  return sum / static_cast<double>(window);
}

std::string draw_chart(const std::vector<Curve>& curves, const std::optional<Level>& level) {
  const ChartAxis x = step_axis(curves);
  const ChartAxis y = value_axis(curves, level);
  const auto caption = [](const std::string& name, double value) {
    return fmt::format("{} {:.4f}", name, value);
  };
  std::string lines;
  std::string labels;
  std::size_t others = 0;
  for (const Curve& curve : curves) {
    const bool is_training = curve.name == loss_name;
    const char* colour = is_training ? "#1f63a8" : other_colours[others++ % other_colours.size()];
    if (is_training) lines += svg_line(svg_points(curve, x, y, false), "#b9d3ec");
    lines += svg_line(svg_points(curve, x, y, is_training), colour, R"(stroke-width="2")");
    labels += is_training
                  ? svg_label(plot_left, plot_top - 16, "start",
                              caption("training loss", smoothed_end(curve.points)), colour)
                  : svg_label(plot_right, plot_top + 16 * static_cast<double>(others), "end",
                              caption(curve.name, curve.points.back().value), colour);
  }
  if (level && can_draw(level->value)) {
    lines +=
        svg_line(svg_point(plot_left, y(level->value)) + svg_point(plot_right, y(level->value)),
                 "#c4500f", R"(stroke-dasharray="6 4")");
    labels +=
        svg_label(plot_right, plot_top - 16, "end", caption(level->name, level->value), "#c4500f");
  }
  return R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="420" viewBox="0 0 720 420")"
         R"( font-family="sans-serif" font-size="13"><rect width="720" height="420" fill="#fff"/>)"
         "\n" +
         svg_grid(x, y) + lines + labels + "</svg>\n";
}

}  // namespace detail

// XML allows no control character, U+FFFE or U+FFFF, even escaped, so each becomes U+FFFD.
std::string train::escape_xml(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&' || c == '"' || c == '\'') {
      result += fmt::format("&#{};", int{c});
    } else {
      result += static_cast<unsigned char>(c) < ' ' ? std::string("\uFFFD") : std::string{c};
    }
    if (result.ends_with("\xEF\xBF\xBE") || result.ends_with("\xEF\xBF\xBF"))
      result.back() = '\xBD';
  }
  return result;
}

}  // namespace reel
