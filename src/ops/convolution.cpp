#include "reel/ops/convolution.hpp"

#include <algorithm>

#include "ops/depthwise.hpp"
#include "ops/support.hpp"
#include "ops/windows.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/products.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

namespace {

/// A convolution's sizes, each for three spatial axes: those that the input lacks come first.
struct Geometry {
  Dim spatial_axes;
  Shape size, kernel, stride, dilation, before, after, output_padding;
  PaddingRule rule;

  /// The distance from the first tap to the last, both included.
  Dim reach(Dim axis) const { return dilation[axis] * (kernel[axis] - 1) + 1; }
};

Geometry checked_geometry(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  require_floating(x);
  require(weight.rank() >= 3 && weight.rank() <= 5,
          "the weight {} must have two channel axes and 1 to 3 kernel axes", weight.shape());
  require(x.rank() == weight.rank(),
          "input {} must be [batch, channels] and one axis for each of the kernel's, {}, to match "
          "weight {}",
          x.shape(), weight.shape().from(2), weight.shape());
  require_numeric(weight);
  require_same_kind(x, weight, "the input");
  require(options.groups > 0 && weight.shape()[0] % options.groups == 0,
          "groups, {}, must divide the first axis of weight {}", options.groups, weight.shape());
  const Dim rank = x.rank() - 2;
  const auto per_axis = [&](const PerAxis& values, Dim least, const char* role) {
    return join(filled(3 - rank, least), for_each_axis(values, rank, least, role));
  };
  return {rank,
          per_axis(x.shape().from(2), 1, "the input's size"),
          per_axis(weight.shape().from(2), 1, "the kernel"),
          per_axis(options.stride, 1, "the stride"),
          per_axis(options.dilation, 1, "the dilation"),
          per_axis(Access::before(options.padding), 0, "the padding"),
          per_axis(Access::after(options.padding), 0, "the padding"),
          per_axis(options.output_padding, 0, "the output padding"),
          Access::rule(options.padding)};
}

void require_channels(const Tensor& x, const Tensor& weight, const Tensor& bias, Dim in, Dim out) {
  require(x.shape()[1] == in, "input {} must have {} channels, to match weight {}", x.shape(), in,
          weight.shape());
  if (!bias.defined()) return;
  require(bias.shape() == Shape{out}, "the bias {} must be [{}], to match weight {}", bias.shape(),
          out, weight.shape());
  require_same_kind(bias, weight, "the bias");
}

bool are_narrow(const Tensor& weight, const Tensor& bias) {
  const auto is_narrow = [](DType dtype) { return is_floating(dtype) && is_storage_only(dtype); };
  return is_narrow(weight.dtype()) || (bias.defined() && is_narrow(bias.dtype()));
}

/// The part of a named padding that goes before.
Dim first_half(Dim total, PaddingRule rule) {
  return (std::max<Dim>(total, 0) + (rule == PaddingRule::same_lower ? 1 : 0)) / 2;
}

/// For each index from -before up to size + after, the one in [0, size) that it stands for.
Tensor source_indices(Dim size, Dim before, Dim after, PaddingMode mode, Device device) {
  const Dim period = mode == PaddingMode::reflect ? std::max<Dim>(2 * size - 2, 1) : size;
  const Tensor indices = arange(-before, size + after);
  for (Dim& index : write_host<Dim>(indices)) {
    const Dim wrapped = (index % period + period) % period;
    index = mode == PaddingMode::replicate ? std::clamp<Dim>(index, 0, size - 1)
                                           : (wrapped < size ? wrapped : period - wrapped);
  }
  return to_device(indices, device);
}

/// y [batch, channels, size x 3] with the input's rank, and with the bias.
Tensor finished(const Tensor& y, const Tensor& bias, Dim spatial_axes) {
  Tensor shaped = reshape(y, join(y.shape().first(2), y.shape().from(-spatial_axes)));
  if (!bias.defined()) return shaped;
  return shaped + reshape(bias, join(bias.shape(), filled(spatial_axes, 1)));
}

}  // namespace

Padding Padding::uneven(const PerAxis& before, const PerAxis& after) {
  Padding padding;
  padding.before_ = before;
  padding.after_ = after;
  return padding;
}

Padding Padding::same() {
  Padding padding;
  padding.rule_ = PaddingRule::same;
  return padding;
}

Padding Padding::same_lower() {
  Padding padding;
  padding.rule_ = PaddingRule::same_lower;
  return padding;
}

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
            Where where) {
  const Frame frame("conv", where);
  if (are_narrow(weight, bias)) return conv(x, widened(weight), widened(bias), options);
  const Geometry g = checked_geometry(x, weight, options);
  const Dim out = weight.shape()[0];
  require_channels(x, weight, bias, weight.shape()[1] * options.groups, out);
  require(g.output_padding == filled(3, 0), "output padding is for conv_transpose alone");

  Tensor images = reshape(x, join(x.shape().first(2), g.size));
  Window window{g.kernel, g.stride, g.dilation, g.before, g.size};
  for (Dim axis = 0; axis < 3; ++axis) {
    const Dim size = g.size[axis];
    Dim before = g.before[axis];
    Dim after = g.after[axis];
    if (g.rule != PaddingRule::given) {
      const Dim total =
          (ceil_div(size, g.stride[axis]) - 1) * g.stride[axis] + g.reach(axis) - size;
      before = first_half(total, g.rule);
      after = std::max<Dim>(total, 0) - before;
    }
    require(before + size + after >= g.reach(axis),
            "input {} with its padding is smaller than the kernel, which reaches over {}",
            x.shape(), g.reach(axis));
    window.places[axis] = (before + size + after - g.reach(axis)) / g.stride[axis] + 1;
    window.before[axis] = before;
    if (options.padding_mode == PaddingMode::zeros || before + after == 0) continue;
    require(options.padding_mode != PaddingMode::reflect || std::max(before, after) < size,
            "a reflected padding of {} must be less than the size, {}", std::max(before, after),
            size);
    images = index_select(images, axis + 2,
                          source_indices(size, before, after, options.padding_mode, x.device()));
    window.before[axis] = 0;
  }

  const bool is_depthwise = weight.shape()[1] == 1 && out == options.groups;
  const Tensor y = is_depthwise ? depthwise_conv(images, weight, bias, window)
                                : unfolded_conv(images, weight, options.groups, window);
  return finished(y, is_depthwise ? Tensor() : bias, g.spatial_axes);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvOptions& options, Where where) {
  const Frame frame("conv_transpose", where);
  if (are_narrow(weight, bias)) return conv_transpose(x, widened(weight), widened(bias), options);
  const Geometry g = checked_geometry(x, weight, options);
  const Dim batch = x.shape()[0];
  const Dim out = weight.shape()[1] * options.groups;
  require_channels(x, weight, bias, weight.shape()[0], out);
  const bool circular = options.padding_mode == PaddingMode::circular;
  require(circular || options.padding_mode == PaddingMode::zeros,
          "the padding mode must be zeros or circular");

  Shape uncropped = g.size;
  Shape size = g.size;
  Shape before = g.before;
  for (Dim axis = 0; axis < 3; ++axis) {
    const Dim extra = g.output_padding[axis];
    require(extra < std::max(g.stride[axis], g.dilation[axis]),
            "the output padding, {}, must be less than the stride or the dilation", extra);
    uncropped[axis] = (g.size[axis] - 1) * g.stride[axis] + g.reach(axis);
    size[axis] = uncropped[axis] - g.before[axis] - g.after[axis] + extra;
    if (g.rule != PaddingRule::given) {
      size[axis] = g.size[axis] * g.stride[axis] - extra;
      before[axis] = first_half(uncropped[axis] - size[axis], g.rule);
    }
    require(size[axis] > 0, "the padding crops away the whole output for input {}", x.shape());
  }

  const Dim in = weight.shape()[0] / options.groups;
  const Dim depth = weight.shape().from(1).numel();
  const Tensor columns = reshape(matmul(transpose(reshape(weight, {options.groups, in, depth})),
                                        reshape(x, {batch, options.groups, in, g.size.numel()})),
                                 {batch, options.groups * depth, g.size.numel()});
  const Window window{g.kernel, g.stride, g.dilation, circular ? filled(3, 0) : before, g.size};
  Tensor y = fold(columns, window, join({batch, out}, circular ? uncropped : size));
  for (Dim axis = 0; circular && axis < 3; ++axis) {
    if (before[axis] == 0 && uncropped[axis] == size[axis]) continue;
    const Tensor places =
        source_indices(size[axis], before[axis], uncropped[axis] - size[axis] - before[axis],
                       PaddingMode::circular, x.device());
    const Tensor along_axis = reshape(places, with_size(filled(5, 1), axis + 2, uncropped[axis]));
    y = scatter_add(zeros(with_size(y.shape(), axis + 2, size[axis]), y.options()), axis + 2,
                    expand(along_axis, y.shape()), y);
  }
  return finished(y, bias, g.spatial_axes);
}

}  // namespace reel
