#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include "core/tensor_impl.hpp"

namespace reel {
namespace {

using namespace detail;

constexpr Dim most_elements_in_full = 200;
constexpr Dim edge_items = 3;

std::string element_text(const Tensor& x) {
  if (x.dtype() == DType::boolean) return x.item<bool>() ? "true" : "false";
  if (!is_floating(x.dtype())) return std::to_string(x.item<Dim>());
  return fmt::format("{:.5g}", x.item<double>());
}

/// Visits the shown elements in order. `cell` turns each one's text into what is printed.
std::string nested_text(const Tensor& x, Dim depth, bool elide, const auto& cell) {
  if (x.rank() == 0) return cell(element_text(x));
  const Dim length = x.shape()[0];
  const std::string separator = x.rank() == 1
                                    ? ", "
                                    : "," + std::string(x.rank() > 2 ? 2 : 1, '\n') +
                                          std::string(static_cast<std::size_t>(depth + 1), ' ');
  std::string text = "[";
  for (Dim i = 0; i < length; ++i) {
    if (elide && i == edge_items && length > 2 * edge_items) {
      text += separator + "...";
      i = length - edge_items;
    }
    const Tensor part = alias(x, x.shape().from(1), x.strides().from(1), i * x.strides()[0]);
    text += (i == 0 ? "" : separator) + nested_text(part, depth + 1, elide, cell);
  }
  return text + "]";
}

}  // namespace

std::string to_string(const Tensor& x) {
  if (!x.defined()) return "undefined";
  const Tensor shown = is_quantized(x.dtype()) ? untracked_copy(x, DType::f32) : x;
  const bool elide = x.numel() > most_elements_in_full;
  std::size_t width = 0;
  const auto measure = [&](const std::string& text) {
    width = std::max(width, text.size());
    return text;
  };
  const auto align = [&](const std::string& text) { return fmt::format("{:>{}}", text, width); };
  std::string values = x.numel() == 0 ? "[]" : nested_text(shown, 0, elide, measure);
  if (x.rank() > 1 && x.numel() > 0) values = nested_text(shown, 0, elide, align);
  return fmt::format("{} {}{}{}", values, to_string(x.dtype()), to_string(x.shape()),
                     x.device() == cpu() ? "" : " on " + to_string(x.device()));
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) { return out << to_string(x); }

}  // namespace reel
