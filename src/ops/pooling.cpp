#include "reel/ops/pooling.hpp"

#include <algorithm>
#include <array>

#include "ops/axis_map.hpp"
#include "ops/gathering.hpp"
#include "ops/support.hpp"
#include "ops/windows.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/ranking.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// Along one axis, a window has `count` elements of the input, `step` apart. With the padding that
/// it covers, it has `padded_count`.
struct PoolWindow {
  Dim first, count, step, padded_count;
};

/// Each spatial axis has a list.
using PoolWindows = std::vector<std::vector<PoolWindow>>;

PoolWindows sliding_windows(const Tensor& x, const Shape& kernel, const MaxPoolOptions& options) {
  require_spatial(x, kernel, "the kernel");
  const Dim rank = kernel.size();
  const Shape strides =
      for_each_axis(options.stride.empty() ? kernel : options.stride, rank, 1, "the stride");
  const Shape paddings = for_each_axis(options.padding, rank, 0, "the padding");
  const Shape dilations = for_each_axis(options.dilation, rank, 1, "the dilation");
  PoolWindows windows;
  for (Dim axis = 0; axis < rank; ++axis) {
    const Dim size = x.size(axis + 2);
    const Dim stride = strides[axis];
    const Dim padding = paddings[axis];
    const Dim step = dilations[axis];
    const Dim reach = step * (kernel[axis] - 1) + 1;
    require(2 * padding <= reach, "the padding {} must be at most half the window, {}", padding,
            reach);
    const Dim slack = size + 2 * padding - reach + (options.ceil_mode ? stride - 1 : 0);
    require(slack >= 0,
            "input {} with its padding is smaller than the window, which reaches over {}",
            x.shape(), reach);
    windows.emplace_back();
    for (Dim start = -padding; start <= slack - padding && start < size; start += stride) {
      const Dim first = start < 0 ? start + round_up(-start, step) : start;
      const Dim end = std::min(start + reach, size);
      require(first < end, "with the dilation {}, a window holds nothing of input {}", step,
              x.shape());
      windows.back().push_back({first, ceil_div(end - first, step), step,
                                std::min(start + reach, size + padding) - start});
    }
  }
  return windows;
}

PoolWindows adaptive_windows(const Tensor& x, const Shape& sizes) {
  require_spatial(x, sizes, "the size");
  PoolWindows windows;
  for (Dim axis = 0; axis < sizes.size(); ++axis) {
    const Dim size = x.size(axis + 2);
    windows.emplace_back();
    for (Dim i = 0; i < sizes[axis]; ++i) {
      const Dim first = i * size / sizes[axis];
      const Dim count = ceil_div((i + 1) * size, sizes[axis]) - first;
      windows.back().push_back({first, count, 1, count});
    }
  }
  return windows;
}

Tensor window_means(const Tensor& x, const PoolWindows& windows, bool count_padding) {
  require_floating(x);
  std::vector<AxisMap> maps;
  for (const std::vector<PoolWindow>& along_axis : windows) {
    AxisMap& map = maps.emplace_back();
    for (const PoolWindow& window : along_axis) {
      const auto divisor = static_cast<double>(count_padding ? window.padded_count : window.count);
      for (Dim tap = 0; tap < window.count; ++tap) {
        map.add(map.outputs, window.first + tap * window.step, 1 / divisor);
      }
      ++map.outputs;
    }
  }
  return map_last_axes(x, maps);
}

/// The indices in each window, as [windows, taps]. A short window repeats its last one.
Tensor table_of_taps(const std::vector<PoolWindow>& windows, Device device) {
  const Dim taps = std::ranges::max(windows, {}, &PoolWindow::count).count;
  std::vector<Dim> indices;
  for (const PoolWindow& window : windows) {
    for (Dim tap = 0; tap < taps; ++tap) {
      indices.push_back(window.first + std::min(tap, window.count - 1) * window.step);
    }
  }
  return to_device(from_values(indices, {-1, taps}), device);
}

/// The result is not defined if the kernels decline.
Tensor fused_maxima(FusedKernels& kernels, const Tensor& x, std::vector<Tensor> tables) {
  Shape outputs;
  for (const Tensor& table : tables) outputs.push_back(table.size(0));
  const Dim missing = 3 - outputs.size();
  tables.insert(tables.begin(), missing, zeros({1, 1}, tables.front().options()));
  const Dim planes = x.shape().first(2).numel();
  const Tensor images = reshape(contiguous(x), {planes, -1});
  const Shape shape = join(planes, join(filled(missing, 1), x.shape().from(2)));
  const Tensor places = allocate({planes, outputs.numel()}, {DType::i64, x.device()});
  const std::array taps{view(tables[0]), view(tables[1]), view(tables[2])};
  if (!kernels.window_maxima(view(untracked_reshape(images, shape)), taps, view(places))) return {};
  return reshape(gathered(images, 1, places), join(x.shape().first(2), outputs));
}

Tensor window_maxima(const Tensor& x, const PoolWindows& windows) {
  if (is_storage_only(x.dtype())) refuse_storage_only(x.dtype());
  std::vector<Tensor> tables;
  for (const auto& along_axis : windows) tables.push_back(table_of_taps(along_axis, x.device()));
  FusedKernels* kernels = is_floating(x.dtype()) && x.numel() > 0 ? fused(x) : nullptr;
  if (kernels != nullptr) {
    if (Tensor y = fused_maxima(*kernels, x, tables); y.defined()) return y;
  }
  // Taking the last axis first breaks ties in row-major order.
  Tensor y = x;
  for (Dim axis = x.rank() - 1; axis >= 2; --axis) {
    const Tensor candidates = index_select(y, axis, tables[static_cast<std::size_t>(axis - 2)]);
    const Tensor chosen = unsqueeze(argmax(candidates, axis + 1), axis + 1);
    y = squeeze(gathered(candidates, axis + 1, chosen), axis + 1);
  }
  return y;
}

}  // namespace

Tensor max_pool(const Tensor& x, const Shape& kernel, const MaxPoolOptions& options, Where where) {
  const Frame frame("max_pool", where);
  return window_maxima(x, sliding_windows(x, kernel, options));
}

Tensor avg_pool(const Tensor& x, const Shape& kernel, const AvgPoolOptions& options, Where where) {
  const Frame frame("avg_pool", where);
  const MaxPoolOptions geometry{options.stride, options.padding, 1, options.ceil_mode};
  return window_means(x, sliding_windows(x, kernel, geometry), options.count_padding);
}

Tensor adaptive_max_pool(const Tensor& x, const Shape& size, Where where) {
  const Frame frame("adaptive_max_pool", where);
  return window_maxima(x, adaptive_windows(x, size));
}

Tensor adaptive_avg_pool(const Tensor& x, const Shape& size, Where where) {
  const Frame frame("adaptive_avg_pool", where);
  const PoolWindows windows = adaptive_windows(x, size);
  if (size.numel() == 1) return mean(x, all_axes(x.rank()).from(2), {.keep_dims = true});
  return window_means(x, windows, false);
}

}  // namespace reel
