// These read a row of a widenable dtype as f32 vectors. Highway includes this once for each target.
#if defined(REEL_CPU_SIMD_WIDEN_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_WIDEN_HPP
#undef REEL_CPU_SIMD_WIDEN_HPP
#else
#define REEL_CPU_SIMD_WIDEN_HPP
#endif

#include "cpu/simd/vectors.hpp"
#include "cpu/simd/widenable.hpp"
#include "dtypes/small_floats.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

HWY_INLINE Vec<float> load_widened(auto at, const float* row) { return at.load(row); }

HWY_INLINE Vec<float> load_widened(FullVector<float> at, const Bf16* row) {
  const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, Tag<float>>{}, &row[at.index].bits);
  return hn::BitCast(Tag<float>{}, hn::ShiftLeft<16>(hn::PromoteTo(Tag<std::uint32_t>{}, halves)));
}

HWY_INLINE Vec<float> load_widened(FullVector<float> at, const F16* row) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's own emulation knows no infinity.
  std::array<float, lanes<float>> values;
  for (Dim i = 0; i < lanes<float>; ++i) values[i] = F16Format::decode(row[at.index + i].bits);
  return load(values.data());
#else
  const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, Tag<float>>{}, &row[at.index].bits);
  return hn::PromoteTo(Tag<float>{}, hn::BitCast(hn::Rebind<hwy::float16_t, Tag<float>>{}, halves));
#endif
}

template <class Narrow>
requires(sizeof(Narrow) == 2) HWY_INLINE Vec<float> load_widened(TailVector<float> at,
                                                                 const Narrow* row) {
  std::array<Narrow, lanes<float>> padded{};
  std::copy_n(row + at.index, at.count, padded.data());
  return load_widened(FullVector<float>{0}, padded.data());
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
