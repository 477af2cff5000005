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

/// Pairs column k of x [rows, depth] with column k + half, where half is depth / 2 rounded up.
/// Any pairing will do if both factors use it, and this one needs no shuffle in either layout.
inline Matrix<float> paired_columns(const Matrix<float>& x, Dim rows, Dim depth, float* buffer) {
  const Dim half = ceil_div(depth, 2);
  const auto pair_up = [](const float* low, const float* high, Dim count, float* to) {
    for_each_vector<float>(0, count, [=](auto at) {
      const Words upper = high != nullptr ? rounded(at.load(high)) : word(0);
      at.store(floats_of(hn::Or(hn::ShiftRight<16>(rounded(at.load(low))), upper)), to);
    });
  };
  const auto partner = [&](Dim row, Dim k) {
    return k + half < depth ? x.at(row, k + half) : nullptr;
  };
  if (x.row_stride == 1) {
    for (Dim k = 0; k < half; ++k) pair_up(x.at(0, k), partner(0, k), rows, buffer + k * rows);
    return {buffer, 1, rows};
  }
  for (Dim row = 0; row < rows; ++row) {
    const Dim whole = x.column_stride == 1 ? depth - half : 0;
    pair_up(x.at(row, 0), partner(row, 0), whole, buffer + row * half);
    for (Dim k = whole; k < half; ++k)
      pair_up(x.at(row, k), partner(row, k), 1, buffer + row * half + k);
  }
  return {buffer, half, 1};
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
