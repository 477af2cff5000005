#include <cstdint>

#include "cpu/gemm/engine_functions.hpp"
#include "cpu/memory/allocator.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_bf16.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/blocking.hpp"
#include "cpu/gemm/microkernel.hpp"

// The bf16 engines run the vector microkernel with a pair of bf16 numbers in the place of each f32.
// An Instruction has pair_of(low, high), which rounds both to bf16 and makes them the halves of one
// word, and multiply_add(a, b, sum), which gives sum + a.low * b.low + a.high * b.high.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

using Words = Vec<std::uint32_t>;

HWY_INLINE Words word(std::uint32_t value) { return hn::Set(Tag<std::uint32_t>{}, value); }
HWY_INLINE Words words_of(Vec<float> x) { return hn::BitCast(Tag<std::uint32_t>{}, x); }
HWY_INLINE Vec<float> floats_of(Words x) { return hn::BitCast(Tag<float>{}, x); }

struct EmulatedDot {
  /// Rounds as a cast to bf16 does, into the upper half of each word.
  static HWY_INLINE Words rounded(Vec<float> x) {
    const Words odd = hn::And(hn::ShiftRight<16>(words_of(x)), word(1));
    const Vec<float> nearest = floats_of(words_of(x) + word(0x7FFF) + odd);
    return hn::And(words_of(hn::IfThenElse(hn::IsNaN(x), floats_of(word(0x7FC00000)), nearest)),
                   word(0xFFFF0000));
  }

  static HWY_INLINE Vec<float> pair_of(Vec<float> low, Vec<float> high) {
    return floats_of(hn::Or(hn::ShiftRight<16>(rounded(low)), rounded(high)));
  }

  static HWY_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
    const auto high = [](Vec<float> x) {
      return floats_of(hn::And(words_of(x), word(0xFFFF0000)));
    };
    const auto low = [](Vec<float> x) { return floats_of(hn::ShiftLeft<16>(words_of(x))); };
    return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
// Highway 1.0 has no such ops, and its targets do not enable their intrinsics.
struct NativeDot {
  static HWY_INLINE Vec<float> pair_of(Vec<float> low, Vec<float> high) {
    Words one_after_other;
    asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(one_after_other.raw) : "v"(high.raw), "v"(low.raw));
    // Word i takes the halves i and i + 16.
    const Words order = hn::Iota(Tag<std::uint32_t>{}, 0) * word(0x10001) + word(16 << 16);
    return floats_of(Words{_mm512_permutexvar_epi16(order.raw, one_after_other.raw)});
  }

  static HWY_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

bool has_bf16_dot_products() { return __builtin_cpu_supports("avx512bf16") != 0; }
#else
using NativeDot = EmulatedDot;

bool has_bf16_dot_products() { return false; }
#endif

/// Pairs `count` neighbours with those `distance` further on, on each of `lines` lines.
template <class Instruction>
HWY_FLATTEN void pair_lines(const float* from, Dim from_stride, Dim distance, Dim lines, Dim count,
                            float* to, Dim to_stride) {
  for (Dim line = 0; line < lines; ++line, from += from_stride, to += to_stride) {
    for_each_vector<float>(0, count, [=](auto at) {
      at.store(Instruction::pair_of(at.load(from), at.load(from + distance)), to);
    });
  }
}

/// Pairs column k of x [rows, depth] with column k + half, where half is depth / 2 rounded up.
/// Any pairing will do if both factors use it, and this one suits either layout.
template <class Instruction>
void pair_columns(const Matrix<float>& x, Dim rows, Dim depth, const Matrix<float>& to) {
  const Dim half = ceil_div(depth, 2);
  const Dim distance = half * x.column_stride;
  Dim done = depth - half;
  if (x.row_stride == 1 && to.row_stride == 1) {
    pair_lines<Instruction>(x.data, x.column_stride, distance, done, rows, to.data,
                            to.column_stride);
  } else if (x.column_stride == 1 && to.column_stride == 1) {
    pair_lines<Instruction>(x.data, x.row_stride, distance, rows, done, to.data, to.row_stride);
  } else {
    done = 0;
  }
  for (Dim k = done; k < half; ++k) {
    for (Dim row = 0; row < rows; ++row) {
      const double partner = k + half < depth ? *x.at(row, k + half) : 0;
      *to.at(row, k) =
          hn::GetLane(Instruction::pair_of(splat<float>(*x.at(row, k)), splat<float>(partner)));
    }
  }
}

/// Pairs them into `buffer`, in the layout of x.
template <class Instruction>
Matrix<float> paired_columns(const Matrix<float>& x, Dim rows, Dim depth, float* buffer) {
  const Matrix<float> to = x.row_stride == 1 ? Matrix<float>{buffer, 1, rows}
                                             : Matrix<float>{buffer, ceil_div(depth, 2), 1};
  pair_columns<Instruction>(x, rows, depth, to);
  return to;
}

template <class Instruction>
class PairPacker {
  using Microkernel = VectorMicrokernel<Instruction>;
  static constexpr Dim width = Microkernel::tile_columns;

 public:
  static constexpr bool may_skip_packing = false;
  static constexpr Dim most_depth = 2 * block_steps;
  /// Each block of columns pairs the left factor anew, so a shallow block is made wider.
  static Dim most_columns(Dim depth) { return block_steps / steps(depth) * block_columns; }
  static Dim steps(Dim depth) { return ceil_div(depth, 2); }

  Panels<width> right(const Gemm<float>& p) const {
    if (p.right.column_stride == 1 && p.depth % 2 == 0)
      return paired_panels(p.right, p.depth, p.columns);
    const Matrix<float> paired =
        paired_columns<Instruction>(p.right.transposed(), p.columns, p.depth, paired_right_)
            .transposed();
    return pack_right<width>(paired, steps(p.depth), p.columns, p.rows <= Microkernel::tile_rows,
                             right_);
  }

  Matrix<float> left(const Gemm<float>& p) const {
    return paired_columns<Instruction>(p.left, p.rows, p.depth, left_);
  }

 private:
  /// Pairs and packs in one pass, for x with consecutive columns and an even depth.
  HWY_FLATTEN Panels<width> paired_panels(const Matrix<float>& x, Dim depth, Dim columns) const {
    const Dim half = depth / 2;
    const auto packed = Panels<width>::in(right_, half);
    for (Dim k = 0; k < half; ++k) {
      for_each_vector<float>(0, columns, [=, low = x.at(k, 0), high = x.at(k + half, 0)](auto at) {
        store(Instruction::pair_of(at.load(low), at.load(high)), packed.at(k, at.index));
      });
    }
    return packed;
  }

  float* right_ = workspace<float>(Workspace::gemm, 2 * packed_right_size + packed_left_size);
  float* left_ = right_ + packed_right_size;
  float* paired_right_ = left_ + packed_left_size;
};

template <class Instruction>
bool prepack_pairs(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  if (!is_small_gemm(right, rows, columns, depth)) return false;
  pair_columns<Instruction>(right.transposed(), columns, depth, right.transposed());
  return true;
}

void bf16_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next) {
  microkernel_gemm<VectorMicrokernel<NativeDot>, PairPacker<NativeDot>>(gemm, scheduler, next);
}
bool bf16_prepack(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  return prepack_pairs<NativeDot>(right, rows, columns, depth);
}

void emulated_bf16_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler,
                        const Prefetcher& next) {
  microkernel_gemm<VectorMicrokernel<EmulatedDot>, PairPacker<EmulatedDot>>(gemm, scheduler, next);
}
bool emulated_bf16_prepack(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  return prepack_pairs<EmulatedDot>(right, rows, columns, depth);
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(has_bf16_dot_products);
HWY_EXPORT(bf16_gemm);
HWY_EXPORT(bf16_prepack);
HWY_EXPORT(emulated_bf16_gemm);
HWY_EXPORT(emulated_bf16_prepack);

bool has_bf16_dot_products() { return HWY_DYNAMIC_DISPATCH(has_bf16_dot_products)(); }
void bf16_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next) {
  HWY_DYNAMIC_DISPATCH(bf16_gemm)(gemm, scheduler, next);
}
bool bf16_prepack(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  return HWY_DYNAMIC_DISPATCH(bf16_prepack)(right, rows, columns, depth);
}
void emulated_bf16_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler,
                        const Prefetcher& next) {
  HWY_DYNAMIC_DISPATCH(emulated_bf16_gemm)(gemm, scheduler, next);
}
bool emulated_bf16_prepack(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
  return HWY_DYNAMIC_DISPATCH(emulated_bf16_prepack)(right, rows, columns, depth);
}

}  // namespace reel::detail::host
#endif
