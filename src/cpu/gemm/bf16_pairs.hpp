// Every bf16 instruction multiplies words: pairs of bf16 numbers that are neighbours along the
// depth. These round and pack factors into such words, which are typed as f32 so that the shared
// loops can carry them. Highway includes this once for each target.
#if defined(REEL_CPU_GEMM_BF16_PAIRS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_BF16_PAIRS_HPP
#undef REEL_CPU_GEMM_BF16_PAIRS_HPP
#else
#define REEL_CPU_GEMM_BF16_PAIRS_HPP
#endif

#include "cpu/gemm/matrix.hpp"
#include "cpu/simd/narrow.hpp"
#include "cpu/simd/transpose.hpp"
#include "cpu/simd/widen.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

using Words = Vec<std::uint32_t>;

HWY_INLINE Words word(std::uint32_t value) { return hn::Set(Tag<std::uint32_t>{}, value); }
HWY_INLINE Words words_of(Vec<float> x) { return hn::BitCast(Tag<std::uint32_t>{}, x); }
HWY_INLINE Vec<float> floats_of(Words x) { return hn::BitCast(Tag<float>{}, x); }

struct Neighbours {
  Vec<float> even, odd;
};

/// Returns the even and the odd lanes of two consecutive vectors.
HWY_INLINE Neighbours neighbours_in(Vec<float> first, Vec<float> second) {
#if HWY_TARGET == HWY_SCALAR
  return {first, second};
#else
  return {hn::ConcatEven(Tag<float>{}, second, first), hn::ConcatOdd(Tag<float>{}, second, first)};
#endif
}

/// A Rounding turns two vectors of f32 into one of words.
struct PortableRounding {
  /// Word i has low[i] and high[i].
  static HWY_INLINE Vec<float> pair_of(Vec<float> low, Vec<float> high) {
    return floats_of(hn::Or(bf16_bits(low), hn::ShiftLeft<16>(bf16_bits(high))));
  }

  /// The numbers keep their order.
  static HWY_INLINE Vec<float> in_order(Vec<float> first, Vec<float> second) {
    const Neighbours both = neighbours_in(first, second);
    return pair_of(both.even, both.odd);
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
/// This needs AVX-512 BF16. Highway 1.0 has no such op, and its targets do not enable the
/// intrinsic.
struct Avx512Rounding {
  static HWY_INLINE Vec<float> in_order(Vec<float> first, Vec<float> second) {
    Words both;
    asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both.raw) : "v"(second.raw), "v"(first.raw));
    return floats_of(both);
  }

  static HWY_INLINE Vec<float> pair_of(Vec<float> low, Vec<float> high) {
    // Word i takes the halves i and i + 16.
    const Words order = hn::Iota(Tag<std::uint32_t>{}, 0) * word(0x10001) + word(16 << 16);
    return floats_of(Words{_mm512_permutexvar_epi16(order.raw, words_of(in_order(low, high)).raw)});
  }
};
#endif

/// A PairReader reads x [lines, depth], of f32 or bf16, as words [lines, steps]. Past the end of
/// either axis it reads zeros. The lines are a left factor's rows, or a right one's columns.
template <class Rounding, class T>
struct PairReader {
  static constexpr Dim width = lanes<float>;

  Matrix<const T> x;
  Dim lines, depth;

  /// Says whether `across` is the way to read it.
  bool has_consecutive_lines() const { return x.row_stride == 1 && x.column_stride != 1; }

  /// Returns one line's words from `step` on.
  HWY_INLINE Vec<float> along(Dim line, Dim step) const {
    if (x.column_stride == 1 && 2 * (step + width) <= depth) [[likely]] {
      return neighbours(x.data + line * x.row_stride + 2 * step);
    }
    return gathered(line, step);
  }

  /// Returns one step's words from `line` on.
  HWY_INLINE Vec<float> across(Dim step, Dim line) const {
    if (2 * step + 1 < depth && line + width <= lines) [[likely]] {
      const FullVector<float> at{line};
      const T* low = x.data + 2 * step * x.column_stride;
      return paired(load_widened(at, low), load_widened(at, low + x.column_stride));
    }
    return at_edge(step, line);
  }

 private:
  static HWY_INLINE Vec<float> neighbours(const T* from) {
    if constexpr (std::is_same_v<T, float>) {
      return Rounding::in_order(load(from), load(from + width));
    } else {
      Vec<float> words;
      hwy::CopyBytes<sizeof(words)>(from, &words.raw);
      return words;
    }
  }

  static HWY_INLINE Vec<float> paired(Vec<float> low, Vec<float> high) {
    if constexpr (std::is_same_v<T, float>) {
      return Rounding::pair_of(low, high);
    } else {
      return floats_of(hn::Or(hn::ShiftRight<16>(words_of(low)), words_of(high)));
    }
  }

  HWY_NOINLINE Vec<float> gathered(Dim line, Dim step) const {
    std::array<T, 2 * width> padded{};
    for (Dim k = 2 * step; k < std::min(depth, 2 * (step + width)); ++k) {
      padded[k - 2 * step] = *x.at(line, k);
    }
    return neighbours(padded.data());
  }

  HWY_NOINLINE Vec<float> at_edge(Dim step, Dim line) const {
    const TailVector<float> at{line, std::min(width, lines - line)};
    const Dim k = 2 * step;
    return paired(k < depth ? load_widened(at, x.at(0, k)) : splat<float>(0),
                  k + 1 < depth ? load_widened(at, x.at(0, k + 1)) : splat<float>(0));
  }
};

/// Stores read(i, j), the vector from (i, j) on along j, at place(i, j).
HWY_INLINE void copy_words(Dim outer, Dim inner, auto read, auto place) {
  for (Dim i = 0; i < outer; ++i) {
    for (Dim j = 0; j < inner; j += lanes<float>) store(read(i, j), place(i, j));
  }
}

/// This is `copy_words` for places that are consecutive along i. Spare lanes repeat the last i.
HWY_INLINE void transpose_words(Dim outer, Dim inner, auto read, auto place) {
  for (Dim i = 0; i < outer; i += lanes<float>) {
    for (Dim j = 0; j < inner; j += lanes<float>) {
      transpose_square<float>([=](Dim n) { return read(std::min(i + n, outer - 1), j); },
                              [=](Dim n, Vec<float> v) {
                                if (j + n < inner) store(v, place(i, j + n));
                              });
    }
  }
}

// These two write `steps` words for each line to place(line, step), in whole vectors.

/// The places are consecutive along the steps.
template <class Reader>
HWY_NOINLINE HWY_FLATTEN void pack_by_lines(const Reader x, Dim steps, auto place) {
  if (x.has_consecutive_lines()) {
    transpose_words(
        steps, x.lines, [&](Dim step, Dim line) { return x.across(step, line); },
        [=](Dim step, Dim line) { return place(line, step); });
  } else {
    copy_words(
        x.lines, steps, [&](Dim line, Dim step) { return x.along(line, step); }, place);
  }
}

/// The places are consecutive along the lines.
template <class Reader>
HWY_NOINLINE HWY_FLATTEN void pack_by_steps(const Reader x, Dim steps, auto place) {
  if (x.has_consecutive_lines()) {
    copy_words(
        steps, x.lines, [&](Dim step, Dim line) { return x.across(step, line); },
        [=](Dim step, Dim line) { return place(line, step); });
  } else {
    transpose_words(
        x.lines, steps, [&](Dim line, Dim step) { return x.along(line, step); }, place);
  }
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
