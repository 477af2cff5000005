// A weight that does not change is packed once, into the panels that the vector microkernel reads.
// core/packable_memory.hpp decides when. Highway includes this once for each target.
#if defined(REEL_CPU_GEMM_WEIGHT_PANELS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_WEIGHT_PANELS_HPP
#undef REEL_CPU_GEMM_WEIGHT_PANELS_HPP
#else
#define REEL_CPU_GEMM_WEIGHT_PANELS_HPP
#endif

#include "cpu/gemm/packing.hpp"
#include "cpu/threads/parallel.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Sets to[j][i] = from[i][j], for `from` [rows, columns] of f32 or a widenable dtype.
inline void transpose_stored(DType dtype, const std::byte* from, Dim from_stride, Dim rows,
                             Dim columns, std::byte* to, Dim to_stride) {
  if (dtype == DType::f32) {
    return transpose(reinterpret_cast<const float*>(from), from_stride, rows, columns,
                     reinterpret_cast<float*>(to), to_stride);
  }
  with_widenable_type(dtype, [=]<class T>(T) {
    for (Dim j = 0; j < columns; ++j) {
      for (Dim i = 0; i < rows; ++i) {
        reinterpret_cast<T*>(to)[j * to_stride + i] =
            reinterpret_cast<const T*>(from)[i * from_stride + j];
      }
    }
  });
}

/// Calls body(offset, rows) for each panel. It starts at the same byte as its rows do when plain.
template <Dim Width>
void for_each_weight_panel(const View& plain, FunctionRef<void(Dim, Dim)> body) {
  const Dim in = plain.shape[1];
  parallel_each(ceil_div(plain.shape[0], Width), rows_per_task(Width * in), [&](Dim panel) {
    body(panel * Width * in * size_of(plain.dtype),
         std::min(Width, plain.shape[0] - panel * Width));
  });
}

template <Dim Width>
void pack_weight(const View& plain, std::byte* packed) {
  const Dim in = plain.shape[1];
  for_each_weight_panel<Width>(plain, [&](Dim offset, Dim rows) {
    if (rows < Width) std::fill_n(packed + offset, Width * in * size_of(plain.dtype), std::byte{0});
    transpose_stored(plain.dtype, plain.data + offset, in, rows, in, packed + offset, Width);
  });
}

template <Dim Width>
void unpack_weight(const std::byte* packed, const View& plain) {
  const Dim in = plain.shape[1];
  for_each_weight_panel<Width>(plain, [&](Dim offset, Dim rows) {
    transpose_stored(plain.dtype, packed + offset, Width, in, rows, plain.data + offset, in);
  });
}

template <Dim Width>
Dim packed_weight_bytes(const Shape& shape, DType dtype) {
  return round_up(shape[0], Width) * shape[1] * size_of(dtype);
}

template <Dim Width>
void read_weight_row(const View& packed, Dim row, Dim first, Dim count, std::byte* to) {
  const Dim start = (row / Width * packed.shape[1] + first) * Width + row % Width;
  transpose_stored(packed.dtype, packed.data + size_of(packed.dtype, start), Width, count, 1, to,
                   count);
}

template <Dim Width>
inline constexpr WeightPacking weight_panels{
    {packed_weight_bytes<Width>, pack_weight<Width>, unpack_weight<Width>},
    Width,
    1,
    read_weight_row<Width>};

/// Widens, and perhaps transposes, one block x of a packed weight.
template <Dim Width, class T>
void repack_weight_block(const Gemm<float>& p, const Matrix<T>& x, Panels<Width> to) {
  for (Dim k = 0; p.packed.is_transposed && k < p.depth; k += Width) {
    pack_columns(Matrix<T>{x.at(k, 0), 1, Width}, std::min(Width, p.depth - k), p.columns,
                 Panels<Width>{to.first.from(k, 0), to.step});
  }
  for (Dim column = 0; !p.packed.is_transposed && column < p.columns; column += Width) {
    for_each_vector<float>(0, p.depth * Width,
                           [from = x.at(0, column), panel = to.at(0, column)](auto at) {
                             at.store(load_widened(at, from), panel);
                           });
  }
}

/// Returns the panels for one block of a product with a packed weight. Forward, those of an f32
/// weight are read where they lie, unless they are shared.
template <Dim Width>
Panels<Width> panels_of_packed_weight(const Gemm<float>& p, float* buffer) {
  const auto block = Panels<Width>::in(buffer, p.depth);
  if (p.has_stored_right()) {
    with_widenable_type(p.stored_right.dtype,
                        [&]<class T>(T) { repack_weight_block(p, p.stored_right.as<T>(), block); });
  } else if (p.packed.is_transposed || p.packed.is_shared) {
    repack_weight_block(p, p.right, block);
  } else {
    return {{p.right.data, Width}, Width * p.right.column_stride};
  }
  return block;
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
