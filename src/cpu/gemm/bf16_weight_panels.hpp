// A bf16 weight [out, in] is a matrix of words [out, in / 2]. So the bf16 engines pack one that
// does not change as the f32 engine would pack those words. Highway includes this once for each
// target.
#if defined(REEL_CPU_GEMM_BF16_WEIGHT_PANELS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_BF16_WEIGHT_PANELS_HPP
#undef REEL_CPU_GEMM_BF16_WEIGHT_PANELS_HPP
#else
#define REEL_CPU_GEMM_BF16_WEIGHT_PANELS_HPP
#endif

#include <cstring>

#include "cpu/gemm/bf16_pairs.hpp"
#include "cpu/gemm/weight_panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

inline View weight_as_words(const View& plain) {
  const Dim steps = plain.shape[1] / 2;
  return {plain.data, DType::f32, {plain.shape[0], steps}, {steps, 1}, true};
}

template <Dim Width>
void pack_paired_weight(const View& plain, std::byte* packed) {
  pack_weight<Width>(weight_as_words(plain), packed);
}

template <Dim Width>
void unpack_paired_weight(const std::byte* packed, const View& plain) {
  unpack_weight<Width>(packed, weight_as_words(plain));
}

template <Dim Width, Dim InUnit>
inline constexpr WeightPacking pair_panels{
    {packed_weight_bytes<Width>, pack_paired_weight<Width>, unpack_paired_weight<Width>},
    Width,
    InUnit};

/// Returns the panels for one block of a product with such a weight. Forward, they are read where
/// they lie, unless they are shared. The input's gradient sums along the other axis, so its words
/// are paired anew.
template <Dim Width>
HWY_FLATTEN Panels<Width> panels_of_paired_weight(const Gemm<float>& p, Dim steps,
                                                  Panels<Width> buffer) {
  static_assert(Width % (2 * lanes<float>) == 0, "a vector of words must come from one panel");
  const StoredMatrix& x = p.stored_right;
  auto* words = reinterpret_cast<float*>(x.data);
  if (!p.packed.is_transposed) {
    const Panels<Width> own{{words, Width}, Width * x.column_stride / 2};
    if (!p.packed.is_shared) return own;
    for (Dim panel = 0; panel < ceil_div(p.columns, Width); ++panel) {
      std::memcpy(buffer[panel], own[panel], steps * Width * sizeof(float));
    }
    return buffer;
  }

  const Panels<Width> weight{{words, Width}, Width * x.row_stride / 2};
  transpose_words(
      p.columns, steps,
      [weight](Dim column, Dim step) {
        const float* from = weight.at(column / 2, 2 * step);
        const Neighbours both = neighbours_in(load(from), load(from + lanes<float>));
        const Words even = words_of(both.even);
        const Words odd = words_of(both.odd);
        return floats_of(column % 2 == 0
                             ? hn::Or(hn::And(even, word(0xFFFF)), hn::ShiftLeft<16>(odd))
                             : hn::Or(hn::ShiftRight<16>(even), hn::And(odd, word(0xFFFF0000))));
      },
      [buffer](Dim column, Dim step) { return buffer.at(step, column); });
  return buffer;
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
