// These round f32 vectors to bf16. Highway includes this once for each target.
#if defined(REEL_CPU_SIMD_NARROW_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_NARROW_HPP
#undef REEL_CPU_SIMD_NARROW_HPP
#else
#define REEL_CPU_SIMD_NARROW_HPP
#endif

#include "cpu/simd/vectors.hpp"
#include "cpu/simd/widenable.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Rounds as a cast to bf16 does, into the lower half of each word.
HWY_INLINE Vec<std::uint32_t> bf16_bits(Vec<float> x) {
  const Tag<std::uint32_t> words;
  const Vec<std::uint32_t> bits = hn::BitCast(words, x);
  const Vec<std::uint32_t> odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  return hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), hn::Set(words, 0x7FC0),
                        hn::ShiftRight<16>(bits + hn::Set(words, 0x7FFF) + odd));
}

HWY_INLINE void store_rounded(FullVector<float> at, Vec<float> v, Bf16* row) {
  const hn::Rebind<std::uint16_t, Tag<float>> halves;
  hn::StoreU(hn::DemoteTo(halves, hn::BitCast(Tag<std::int32_t>{}, bf16_bits(v))), halves,
             &row[at.index].bits);
}

HWY_INLINE void store_rounded(TailVector<float> at, Vec<float> v, Bf16* row) {
  std::array<Bf16, lanes<float>> padded;
  store_rounded(FullVector<float>{0}, v, padded.data());
  std::copy_n(padded.data(), at.count, row + at.index);
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
