#include "cpu/gemm/cpu_facts.hpp"
#include "cpu/gemm/engine_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_bf16.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/bf16_packer.hpp"
#include "cpu/gemm/microkernel.hpp"

// The dot-product engines run the vector microkernel with a pair of bf16 numbers in the place of
// each f32. An Instruction's multiply_add(a, b, sum) gives sum + a.low * b.low + a.high * b.high.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

struct EmulatedDot {
  using Rounding = PortableRounding;

  static HWY_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
    const auto high = [](Vec<float> x) {
      return floats_of(hn::And(words_of(x), word(0xFFFF0000)));
    };
    const auto low = [](Vec<float> x) { return floats_of(hn::ShiftLeft<16>(words_of(x))); };
    return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
  }
};

// Highway 1.0 has no such ops, and its targets do not enable their intrinsics.
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
struct NativeDot {
  using Rounding = Avx512Rounding;

  static HWY_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
struct NativeDot {
  using Rounding = PortableRounding;

  /// BFDOT is written by its code, which an assembler takes whatever its architecture is set to.
  static HWY_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
    asm(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
        "30,31\n.set .Lreel_v\\n, \\n\n.endr\n"
        ".inst 0x6E40FC00 | .Lreel_%0 | (.Lreel_%1 << 5) | (.Lreel_%2 << 16)"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};
#else
using NativeDot = EmulatedDot;
#endif

template <class Instruction>
struct DotNeeds {
  using Rounding = typename Instruction::Rounding;
  static constexpr Dim most_steps = block_steps;
  static constexpr Dim most_words = packed_right_size;
  static constexpr Dim step_unit = 1;
  static constexpr Dim column_unit = lanes<float>;
  static constexpr bool reads_any_left = true;
};

template <class Instruction>
struct DotEngine {
  using Packer = PairPacker<VectorMicrokernel<Instruction>, DotNeeds<Instruction>>;

  static void multiply(const Gemm<float>& p, const RowScheduler* scheduler,
                       const Prefetcher& next) {
    microkernel_gemm<VectorMicrokernel<Instruction>, Packer>(p, scheduler, next);
  }

  static constexpr Bf16Kernels kernels{multiply, Packer::prepack, &Packer::packing};
};

bool has_bf16_dot_products() {
  return !std::is_same_v<NativeDot, EmulatedDot> && this_cpu().has_bf16_dot;
}

const Bf16Kernels& dot_kernels() { return DotEngine<NativeDot>::kernels; }
const Bf16Kernels& emulated_dot_kernels() { return DotEngine<EmulatedDot>::kernels; }

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(has_bf16_dot_products);
HWY_EXPORT(dot_kernels);
HWY_EXPORT(emulated_dot_kernels);

bool has_bf16_dot_products() { return HWY_DYNAMIC_DISPATCH(has_bf16_dot_products)(); }
const Bf16Kernels& dot_kernels() { return HWY_DYNAMIC_DISPATCH(dot_kernels)(); }
const Bf16Kernels& emulated_dot_kernels() { return HWY_DYNAMIC_DISPATCH(emulated_dot_kernels)(); }

}  // namespace reel::detail::host
#endif
