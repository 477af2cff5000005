// Each quantized dtype has a reader, which takes a run of 32 weights out of an interleaved panel,
// for a vector of rows at once. src/dtypes/ has the same layouts for one block. Highway includes
// this once for each target.
#if defined(REEL_CPU_GEMM_BLOCK_READERS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_BLOCK_READERS_HPP
#undef REEL_CPU_GEMM_BLOCK_READERS_HPP
#else
#define REEL_CPU_GEMM_BLOCK_READERS_HPP
#endif

#include "core/require.hpp"
#include "cpu/gemm/block_panels.hpp"
#include "cpu/simd/widen.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Each lane has four bytes of one row.
using Quads = Vec<std::uint32_t>;
using Ints = Vec<std::int32_t>;

HWY_INLINE Quads in_each_byte(std::uint32_t byte) {
  return hn::Set(Tag<std::uint32_t>{}, byte * 0x01010101U);
}

/// The bits `mask` of each byte, from bit `shift` on.
HWY_INLINE Quads bits_of(Quads quads, int shift, std::uint32_t mask) {
  return hn::And(hn::ShiftRightSame(quads, shift), in_each_byte(mask));
}

/// The fields of one block, by their offsets in it, for a vector of a panel's rows.
struct BlockFields {
  HWY_INLINE Quads quads(Dim offset) const {
    return load(reinterpret_cast<const std::uint32_t*>(block + offset * panel_rows) + lane);
  }
  HWY_INLINE Vec<float> half(Dim offset) const {
    return load_widened(FullVector<float>{lane},
                        reinterpret_cast<const F16*>(block + offset * panel_rows));
  }
  /// Byte `index` of those from `offset` on, as the top of each lane.
  HWY_INLINE Quads top_byte(Dim offset, int index) const {
    return hn::ShiftLeftSame(quads(offset + Dim{index} / 4 * 4), 24 - index % 4 * 8);
  }

  const std::byte* block;
  Dim lane;
};

HWY_INLINE Vec<float> as_floats(auto integers) {
  return hn::ConvertTo(Tag<float>{}, hn::BitCast(Tag<std::int32_t>{}, integers));
}

/// A weight is scale * (code - zero) + offset. The second scale is for the last 16, if it differs.
struct WeightRun {
  // An implicit constructor would lack the target's attributes, and could not inline NEON's.
  HWY_INLINE WeightRun() {}  // NOLINT(*-use-equals-default)

  Quads codes[8];
  Vec<float> scales[2];
  Vec<float> offset;
};

template <DType Of, int Bits, int Zero, bool HasOffset, int Scales = 1>
struct ReaderFacts {
  static constexpr DType dtype = Of;
  static constexpr int bits = Bits, zero = Zero, scales = Scales;
  static constexpr bool has_offset = HasOffset;
};

struct Q8Reader : ReaderFacts<DType::q8_0, 8, 128, false> {
  static HWY_INLINE void read(BlockFields block, int /*run*/, WeightRun& to) {
    to.scales[0] = block.half(0);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) to.codes[i] = hn::Xor(block.quads(2 + 4 * i), in_each_byte(0x80));
  }
};

/// Q4_0, Q4_1, Q5_0 and Q5_1.
template <DType Of, int Bits, bool HasOffset>
struct SmallReader : ReaderFacts<Of, Bits, HasOffset ? 0 : 1 << (Bits - 1), HasOffset> {
  static HWY_INLINE void read(BlockFields block, int /*run*/, WeightRun& to) {
    constexpr int high = HasOffset ? 4 : 2;
    constexpr int low = Bits == 5 ? high + 4 : high;
    to.scales[0] = block.half(0);
    if constexpr (HasOffset) to.offset = block.half(2);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      to.codes[i] = bits_of(block.quads(low + i % 4 * 4), i / 4 * 4, 15);
      if constexpr (Bits == 5) {
        const Tag<std::uint32_t> tag;
        const Quads four = hn::And(hn::ShiftRightSame(block.quads(high), 4 * i), hn::Set(tag, 15));
        // The product has bit b of the four at bit 4 of byte b.
        to.codes[i] = hn::OrAnd(to.codes[i], four * hn::Set(tag, 0x02040810), in_each_byte(16));
      }
    }
  }
};

/// Q4_K and Q5_K.
template <DType Of, int Bits>
struct GroupedReader : ReaderFacts<Of, Bits, 0, true> {
  static HWY_INLINE void read(BlockFields block, int run, WeightRun& to) {
    constexpr int high = 16;
    constexpr int low = Bits == 5 ? high + 32 : high;
    const auto six_bits = [&](int which) {
      const Quads own = block.top_byte(4, run % 4 + 4 * which);
      if (run < 4) return as_floats(hn::ShiftRight<26>(hn::ShiftLeft<2>(own)));
      const Quads rest = hn::ShiftLeftSame(block.top_byte(4, run + 4), 4 - 4 * which);
      return as_floats(hn::Or(hn::ShiftRight<28>(rest), hn::ShiftLeft<4>(hn::ShiftRight<30>(own))));
    };
    to.scales[0] = block.half(0) * six_bits(0);
    to.offset = hn::Neg(block.half(2)) * six_bits(1);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      to.codes[i] = bits_of(block.quads(low + run / 2 * 32 + 4 * i), run % 2 * 4, 15);
      if constexpr (Bits == 5) {
        const Quads fifth = bits_of(block.quads(high + 4 * i), run, 1);
        to.codes[i] = hn::Or(to.codes[i], hn::ShiftLeft<4>(fifth));
      }
    }
  }
};

struct Q6Reader : ReaderFacts<DType::q6_k, 6, 32, false, 2> {
  static HWY_INLINE void read(BlockFields block, int run, WeightRun& to) {
    for (int half = 0; half < 2; ++half) {
      const Ints top = hn::BitCast(Tag<std::int32_t>{}, block.top_byte(192, 2 * run + half));
      to.scales[half] = block.half(208) * as_floats(hn::ShiftRight<24>(top));
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      const Quads low = block.quads(run / 4 * 64 + run % 2 * 32 + 4 * i);
      const Quads high = block.quads(128 + run / 4 * 32 + 4 * i);
      to.codes[i] = hn::Or(bits_of(low, run % 4 / 2 * 4, 15),
                           hn::ShiftLeft<4>(bits_of(high, run % 4 * 2, 3)));
    }
  }
};

/// Calls body(reader) for a quantized dtype.
HWY_INLINE void with_block_reader(DType dtype, const auto& body) {
  switch (dtype) {
    case DType::q8_0: return body(Q8Reader{});
    case DType::q4_0: return body(SmallReader<DType::q4_0, 4, false>{});
    case DType::q4_1: return body(SmallReader<DType::q4_1, 4, true>{});
    case DType::q5_0: return body(SmallReader<DType::q5_0, 5, false>{});
    case DType::q5_1: return body(SmallReader<DType::q5_1, 5, true>{});
    case DType::q4_k: return body(GroupedReader<DType::q4_k, 4>{});
    case DType::q5_k: return body(GroupedReader<DType::q5_k, 5>{});
    case DType::q6_k: return body(Q6Reader{});
    default: refuse("{} has no integer kernel", dtype);
  }
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
