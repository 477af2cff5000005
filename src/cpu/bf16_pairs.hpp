// bf16 products run on the f32 tile kernel, with two bf16 numbers in the place of each f32.
// Included once for each target.
#if defined(REEL_CPU_BF16_PAIRS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_BF16_PAIRS_HPP
#undef REEL_CPU_BF16_PAIRS_HPP
#else
#define REEL_CPU_BF16_PAIRS_HPP
#endif

#include <cstdint>

#include "core/view.hpp"
#include "cpu/product.hpp"
#include "cpu/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

using Words = Vec<std::uint32_t>;

HWY_INLINE Words word(std::uint32_t value) { return hn::Set(Tag<std::uint32_t>{}, value); }
HWY_INLINE Words words_of(Vec<float> x) { return hn::BitCast(Tag<std::uint32_t>{}, x); }
HWY_INLINE Vec<float> floats_of(Words x) { return hn::BitCast(Tag<float>{}, x); }

/// Rounds as Bf16 does, into the upper half of each word.
HWY_INLINE Words rounded(Vec<float> x) {
  const Words odd = hn::And(hn::ShiftRight<16>(words_of(x)), word(1));
  const Vec<float> nearest = floats_of(words_of(x) + word(0x7FFF) + odd);
  return hn::And(words_of(hn::IfThenElse(hn::IsNaN(x), floats_of(word(0x7FC00000)), nearest)),
                 word(0xFFFF0000));
}

/// sum + a.low * b.low + a.high * b.high.
template <Engine Kind>
HWY_INLINE Vec<float> add_pairs(Vec<float> a, Vec<float> b, Vec<float> sum) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if constexpr (Kind == Engine::bf16) {
    // Highway 1.0 has no such op, and its targets do not enable the intrinsic.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#endif
  const auto high = [](Vec<float> x) { return floats_of(hn::And(words_of(x), word(0xFFFF0000))); };
  const auto low = [](Vec<float> x) { return floats_of(hn::ShiftLeft<16>(words_of(x))); };
  return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
}

/// Both rounded to bf16, as the lower and the upper half of each word.
template <Engine Kind>
HWY_INLINE Vec<float> pair_of(Vec<float> low, Vec<float> high) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if constexpr (Kind == Engine::bf16) {
    Words one_after_other;
    asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(one_after_other.raw) : "v"(high.raw), "v"(low.raw));
    // Word i takes the halves i and i + 16.
    const Words order = hn::Iota(Tag<std::uint32_t>{}, 0) * word(0x10001) + word(16 << 16);
    return floats_of(Words{_mm512_permutexvar_epi16(order.raw, one_after_other.raw)});
  }
#endif
  return floats_of(hn::Or(hn::ShiftRight<16>(rounded(low)), rounded(high)));
}

/// Pairs `count` neighbours with those `distance` further on, on each of `lines` lines.
template <Engine Kind>
HWY_FLATTEN void pair_lines(const float* from, Dim from_stride, Dim distance, Dim lines, Dim count,
                            float* to, Dim to_stride) {
  for (Dim line = 0; line < lines; ++line, from += from_stride, to += to_stride) {
    for_each_vector<float>(0, count, [=](auto at) {
      at.store(pair_of<Kind>(at.load(from), at.load(from + distance)), to);
    });
  }
}

/// Pairs column k of x [rows, depth] with column k + half, where half is depth / 2 rounded up.
/// Any pairing will do if both factors use it, and this one suits either layout.
template <Engine Kind>
void pair_columns(const Matrix<float>& x, Dim rows, Dim depth, const Matrix<float>& to) {
  const Dim half = ceil_div(depth, 2);
  const Dim distance = half * x.column_stride;
  Dim done = depth - half;
  if (x.row_stride == 1 && to.row_stride == 1) {
    pair_lines<Kind>(x.data, x.column_stride, distance, done, rows, to.data, to.column_stride);
  } else if (x.column_stride == 1 && to.column_stride == 1) {
    pair_lines<Kind>(x.data, x.row_stride, distance, rows, done, to.data, to.row_stride);
  } else {
    done = 0;
  }
  for (Dim k = done; k < half; ++k) {
    for (Dim row = 0; row < rows; ++row) {
      const double partner = k + half < depth ? *x.at(row, k + half) : 0;
      *to.at(row, k) =
          hn::GetLane(pair_of<Kind>(splat<float>(*x.at(row, k)), splat<float>(partner)));
    }
  }
}

/// The same into `buffer`, in the layout of x.
template <Engine Kind>
Matrix<float> paired_columns(const Matrix<float>& x, Dim rows, Dim depth, float* buffer) {
  const Matrix<float> to = x.row_stride == 1 ? Matrix<float>{buffer, 1, rows}
                                             : Matrix<float>{buffer, ceil_div(depth, 2), 1};
  pair_columns<Kind>(x, rows, depth, to);
  return to;
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
