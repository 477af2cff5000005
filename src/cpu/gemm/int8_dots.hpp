// The ways to add the products of four unsigned codes and four signed ones to each lane of a sum.
// All are exact. Highway 1.0 has no such op. It includes this once for each target.
#if defined(REEL_CPU_GEMM_INT8_DOTS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_INT8_DOTS_HPP
#undef REEL_CPU_GEMM_INT8_DOTS_HPP
#else
#define REEL_CPU_GEMM_INT8_DOTS_HPP
#endif

#include "cpu/gemm/block_readers.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

// Each of these is the sum for codes of so many bits. `add` is called for at most eight steps, with
// the input's word in every lane.

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
/// `vpmaddubsw` adds pairs of products into 16 bits, which saturate. So its sums are widened before
/// they can, and a byte goes as two nibbles.
template <int Bits>
struct PortableSum {
  using Shorts = Vec<std::int16_t>;
  static constexpr bool wants_signed_bytes = false;
  static constexpr int steps_in_shorts = Bits == 8 ? 8 : 1 << (7 - Bits);

  HWY_INLINE void add(int step, Quads codes, Quads x) {
    if (step % steps_in_shorts == 0 && step > 0) sum = total();
    const auto gather = [&](Shorts& partial, Quads part) {
      partial = step % steps_in_shorts == 0 ? pairs(part, x) : partial + pairs(part, x);
    };
    gather(low, Bits == 8 ? bits_of(codes, 0, 15) : codes);
    if constexpr (Bits == 8) gather(high, bits_of(codes, 4, 15));
  }

  HWY_INLINE Ints total() const {
    if constexpr (Bits == 8) return sum + widened(low, 1) + widened(high, 16);
    return sum + widened(low, 1);
  }

#if HWY_TARGET == HWY_AVX2
  static HWY_INLINE Shorts pairs(Quads a, Quads b) { return {_mm256_maddubs_epi16(a.raw, b.raw)}; }
  static HWY_INLINE Ints widened(Shorts v, std::int16_t by) {
    return {_mm256_madd_epi16(v.raw, _mm256_set1_epi16(by))};
  }
#else
  static HWY_INLINE Shorts pairs(Quads a, Quads b) { return {_mm512_maddubs_epi16(a.raw, b.raw)}; }
  static HWY_INLINE Ints widened(Shorts v, std::int16_t by) {
    return {_mm512_madd_epi16(v.raw, _mm512_set1_epi16(by))};
  }
#endif

  Ints sum;
  Shorts low, high;
};
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
/// NEON multiplies only bytes of one signedness.
HWY_INLINE int8x16_t signed_bytes(Quads codes, int bits) {
  return vreinterpretq_s8_u32((bits == 8 ? hn::Xor(codes, in_each_byte(0x80)) : codes).raw);
}

template <int Bits>
struct PortableSum {
  static constexpr bool wants_signed_bytes = true;
  HWY_INLINE PortableSum() {}  // NOLINT(*-use-equals-default): as for WeightRun

  HWY_INLINE void add(int /*step*/, Quads codes, Quads x) {
    const int8x16_t a = signed_bytes(codes, Bits);
    const int8x16_t b = vreinterpretq_s8_u32(x.raw);
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    sum.raw = vpadalq_s16(sum.raw, pairs);
  }
  HWY_INLINE Ints total() const { return sum; }

  Ints sum;
};
#else
template <int Bits>
struct PortableSum {
  static constexpr bool wants_signed_bytes = false;

  HWY_INLINE void add(int /*step*/, Quads codes, Quads x) {
    const Tag<std::int32_t> tag;
    for (int shift = 0; shift < 32; shift += 8) {
      const Ints code = hn::BitCast(tag, hn::ShiftRight<24>(hn::ShiftLeftSame(codes, shift)));
      sum += code * hn::ShiftRight<24>(hn::BitCast(tag, hn::ShiftLeftSame(x, shift)));
    }
  }
  HWY_INLINE Ints total() const { return sum; }

  Ints sum;
};
#endif

// Highway's targets do not enable the intrinsics of these two instructions.
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
/// This needs AVX-512 VNNI.
template <int Bits>
struct DotSum {
  static constexpr bool wants_signed_bytes = false;

  HWY_INLINE void add(int /*step*/, Quads codes, Quads x) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(x.raw));
  }
  HWY_INLINE Ints total() const { return sum; }

  Ints sum;
};
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
/// SDOT is written by its code, which an assembler takes whatever its architecture is set to.
template <int Bits>
struct DotSum {
  static constexpr bool wants_signed_bytes = true;
  HWY_INLINE DotSum() {}  // NOLINT(*-use-equals-default): as for WeightRun

  HWY_INLINE void add(int /*step*/, Quads codes, Quads x) {
    asm(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
        "30,31\n.set .Lreel_v\\n, \\n\n.endr\n"
        ".inst 0x4E809400 | .Lreel_%0 | (.Lreel_%1 << 5) | (.Lreel_%2 << 16)"
        : "+w"(sum.raw)
        : "w"(signed_bytes(codes, Bits)), "w"(x.raw));
  }
  HWY_INLINE Ints total() const { return sum; }

  Ints sum;
};
#else
template <int Bits>
using DotSum = PortableSum<Bits>;
#endif

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
