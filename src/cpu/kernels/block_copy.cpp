// Copies and casts in which a side is quantized, and so is read or written in whole blocks.
#include "core/codecs.hpp"
#include "core/layout.hpp"
#include "core/require.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"
#include "cpu/memory/allocator.hpp"
#include "dtypes/blocks.hpp"

namespace reel::detail::host {
namespace {

Dim axis_of_blocks(const View& x) {
  const std::optional<Dim> axis = block_axis(x.shape, x.strides, block_length(x.dtype));
  if (!axis) refuse_quantized(x.dtype);
  return *axis;
}

View bytes_of_blocks(View x, Dim axis) {
  for (Dim other = 0; other < x.shape.size(); ++other) {
    if (other != axis) x.strides[other] = size_of(x.dtype, x.strides[other]);
  }
  x.shape[axis] = size_of(x.dtype, x.shape[axis]);
  x.dtype = DType::u8;
  return x;
}

/// The first element of each `length` along the axis.
View starts_of(View x, Dim axis, Dim length) {
  x.shape[axis] /= length;
  x.strides[axis] *= length;
  return x;
}

/// Decodes into the f32 view `wide`, or encodes from it.
void convert_blocks(const View& blocks, const View& wide, bool decodes) {
  const DTypeTraits& format = traits_of(blocks.dtype);
  const Dim axis = axis_of_blocks(blocks);
  const Dim step = wide.strides[axis];
  const View stored = starts_of(bytes_of_blocks(blocks, axis), axis, format.bytes);
  const View values = starts_of(wide, axis, format.block);
  const auto convert = [&](std::byte* block, float* elements, Dim count) {
    auto* bytes = reinterpret_cast<std::byte*>(elements);
    decodes ? format.codec->decode(block, count, bytes) : format.codec->encode(bytes, count, block);
  };
  const auto convert_run = [&](const Run& run) {
    if (step == 1 && run.stride[0] == format.block && run.stride[1] == format.bytes) {
      return convert(run.data[1], run.first<float>(0), run.count * format.block);
    }
    std::array<float, longest_block> buffer;
    for (Dim i = 0; i < run.count; ++i) {
      // A fill encodes its one block once.
      if (!decodes && i > 0 && run.stride[0] == 0) {
        std::copy_n(run.data[1], format.bytes, run.data[1] + i * run.stride[1]);
        continue;
      }
      float* elements = run.first<float>(0) + i * run.stride[0];
      for (Dim k = 0; !decodes && k < format.block; ++k) buffer[k] = elements[k * step];
      convert(run.data[1] + i * run.stride[1], buffer.data(), format.block);
      for (Dim k = 0; decodes && k < format.block; ++k) elements[k * step] = buffer[k];
    }
  };
  for_each_run({&values, &stored}, convert_run, grain / format.block);
}

/// Goes by way of f32, a few rows at a time.
void convert_through_f32(View x, View out) {
  const auto cuts_blocks = [](const View& of) {
    return is_quantized(of.dtype) && axis_of_blocks(of) == 0;
  };
  const Dim rows = x.shape[0];
  const Dim row_length = x.shape.numel() / rows;
  const Dim at_once = cuts_blocks(x) || cuts_blocks(out) ? rows : ceil_div(1 << 18, row_length);
  const Scratch<float> memory(std::min(rows, at_once) * row_length);
  for (Dim first = 0; first < rows; first += at_once) {
    for (View* side : {&x, &out}) {
      if (first > 0) side->data += size_of(side->dtype, at_once * side->strides[0]);
      side->shape[0] = std::min(at_once, rows - first);
    }
    const View wide{reinterpret_cast<std::byte*>(memory.data()), DType::f32, x.shape,
                    contiguous_strides(x.shape), true};
    copy(x, wide);
    copy(wide, out);
  }
}

}  // namespace

void copy_blocks(const View& x, const View& out) {
  if (out.shape.numel() == 0) return;
  if (x.dtype == out.dtype) {
    const Dim axis = axis_of_blocks(out);
    require(axis == axis_of_blocks(x),
            "a copy cannot move the blocks of {} to another axis; cast it to f32 first", x.dtype);
    return copy(bytes_of_blocks(x, axis), bytes_of_blocks(out, axis));
  }
  if (out.dtype == DType::f32) return convert_blocks(x, out, true);
  if (x.dtype == DType::f32) return convert_blocks(out, x, false);
  convert_through_f32(x, out);
}

}  // namespace reel::detail::host
