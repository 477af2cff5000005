#include "cpu/gemm/block_panels.hpp"

#include <cstring>

#include "cpu/gemm/int8_formats.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {
namespace {

/// Calls move(offset in the row, offset in the panel, size) for each field of some blocks of a row.
void for_each_field(DType dtype, Dim lane, Dim blocks, const auto& move) {
  const Dim bytes = traits_of(dtype).bytes;
  const Dim halves = int8_format(dtype)->leading_half_bytes;
  const auto field = [&](Dim at, auto size) { move(at, at * panel_rows + lane * size, size); };
  for (Dim start = 0; start < blocks * bytes; start += bytes) {
    Dim at = start;
    for (; at < start + halves; at += 2) field(at, std::integral_constant<Dim, 2>());
    for (; at + 4 <= start + bytes; at += 4) field(at, std::integral_constant<Dim, 4>());
    if (at < start + bytes) field(at, std::integral_constant<Dim, 2>());
  }
}

void read_block_row(const View& packed, Dim row, Dim first, Dim count, std::byte* to) {
  const std::byte* panel =
      packed.data + size_of(packed.dtype, row / panel_rows * packed.shape[1] + first) * panel_rows;
  for_each_field(packed.dtype, row % panel_rows, count / block_length(packed.dtype),
                 [=](Dim in_row, Dim in_panel, auto size) {
                   std::memcpy(to + in_row, panel + in_panel, size);
                 });
}

Dim block_panel_bytes(const Shape& shape, DType dtype) {
  return round_up(shape[0], panel_rows) * size_of(dtype, shape[1]);
}

void pack_block_panels(const View& plain, std::byte* packed) {
  const Dim in = plain.shape[1];
  parallel_each(ceil_div(plain.shape[0], panel_rows), rows_per_task(panel_rows * in), [&](Dim i) {
    pack_block_panel(plain, i * panel_rows, packed + i * panel_rows * size_of(plain.dtype, in));
  });
}

void unpack_block_panels(const std::byte* packed, const View& plain) {
  View panels = plain;
  panels.data = const_cast<std::byte*>(packed);  // NOLINT(*-const-cast): it is only read
  const Dim in = plain.shape[1];
  parallel_each(plain.shape[0], round_up(rows_per_task(in), panel_rows), [&](Dim row) {
    read_block_row(panels, row, 0, in, plain.data + row * size_of(plain.dtype, in));
  });
}

}  // namespace

void pack_block_panel(const View& plain, Dim first, std::byte* panel) {
  const Dim in = plain.shape[1];
  const Dim rows = std::min(panel_rows, plain.shape[0] - first);
  if (rows < panel_rows) std::fill_n(panel, panel_rows * size_of(plain.dtype, in), std::byte{0});
  for (Dim lane = 0; lane < rows; ++lane) {
    const std::byte* row = plain.data + size_of(plain.dtype, (first + lane) * plain.strides[0]);
    for_each_field(plain.dtype, lane, in / block_length(plain.dtype),
                   [=](Dim in_row, Dim in_panel, auto size) {
                     std::memcpy(panel + in_panel, row + in_row, size);
                   });
  }
}

// A product has to interleave such a weight in any case, so the first one keeps the result.
constinit const WeightPacking block_panels{
    {block_panel_bytes, pack_block_panels, unpack_block_panels, 1}, panel_rows, 1, read_block_row};

}  // namespace reel::detail::host
