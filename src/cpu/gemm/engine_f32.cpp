#include "cpu/gemm/engine_functions.hpp"
#include "cpu/memory/allocator.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_f32.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/blocking.hpp"
#include "cpu/gemm/microkernel.hpp"
#include "cpu/gemm/weight_panels.hpp"

// The f32 engine runs the vector microkernel on fused multiply-adds.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

struct Fma {
  static HWY_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
    // Left to choose the form, GCC moves the sums from register to register and spills some.
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::MulAdd(a, b, sum);
#endif
  }
};

using F32Microkernel = VectorMicrokernel<Fma>;

class F32Packer {
 public:
  static constexpr Dim width = F32Microkernel::tile_columns;
  static constexpr bool may_skip_packing = true;
  static constexpr Dim most_depth = block_steps;
  /// Each block of columns reads the left factor anew, so a shallow block is made wider.
  static Dim most_columns(Dim depth) {
    return std::min(packed_right_size / depth / width * width, 2 * block_columns);
  }
  static Dim steps(Dim depth) { return depth; }

  Panels<width> right(const Gemm<float>& p) const {
    if (p.packed.width != 0) return panels_of_packed_weight<width>(p, right_);
    if (p.has_stored_right())
      return pack_stored_right<width>(p.stored_right, p.depth, p.columns, right_);
    return pack_right<width>(p.right, p.depth, p.columns, p.rows <= 2 * F32Microkernel::tile_rows,
                             right_);
  }

  Matrix<float> left(const Gemm<float>& p) const {
    return pack_left(p.left, p.rows, p.depth, left_);
  }

 private:
  float* right_ = workspace<float>(Workspace::gemm, packed_right_size + packed_left_size);
  float* left_ = right_ + packed_right_size;
};

void f32_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next) {
  microkernel_gemm<F32Microkernel, F32Packer>(gemm, scheduler, next);
}

const WeightPacking* f32_packing() { return &weight_panels<F32Packer::width>; }
Dim f32_tile_columns() { return F32Packer::width; }

bool has_f32_microkernel() { return lanes<float> >= 8 || is_neon; }

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(f32_gemm);
HWY_EXPORT(f32_packing);
HWY_EXPORT(f32_tile_columns);
HWY_EXPORT(has_f32_microkernel);

void f32_gemm(const Gemm<float>& gemm, const RowScheduler* scheduler, const Prefetcher& next) {
  HWY_DYNAMIC_DISPATCH(f32_gemm)(gemm, scheduler, next);
}
const WeightPacking* f32_packing() { return HWY_DYNAMIC_DISPATCH(f32_packing)(); }
Dim f32_tile_columns() { return HWY_DYNAMIC_DISPATCH(f32_tile_columns)(); }
bool has_f32_microkernel() { return HWY_DYNAMIC_DISPATCH(has_f32_microkernel)(); }

}  // namespace reel::detail::host
#endif
