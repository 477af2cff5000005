#include "cpu/gemm/engine_functions.hpp"
#include "cpu/memory/allocator.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_f64.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/blocking.hpp"
#include "cpu/gemm/microkernel.hpp"

// The f64 engine stands in where OpenBLAS does not know the CPU, and so leaves its vectors unused.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
struct F64Fma {
  /// Left to choose the form, GCC moves the sums from register to register and spills some.
  static HWY_INLINE Vec<double> multiply_add(Vec<double> a, Vec<double> b, Vec<double> sum) {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

using F64Microkernel = VectorMicrokernel<F64Fma, double>;

class F64Packer {
  static constexpr Dim width = F64Microkernel::tile_columns;
  static constexpr Dim right_size = packed_right_size / 2;

 public:
  static constexpr bool may_skip_packing = true;
  static constexpr Dim most_depth = block_steps;
  static Dim most_columns(Dim /*depth*/) { return right_size / most_depth; }
  static Dim steps(Dim depth) { return depth; }

  Panels<width, double> right(const Gemm<double>& p) const {
    return pack_right<width>(p.right, p.depth, p.columns, p.rows <= F64Microkernel::tile_rows,
                             right_);
  }
  Matrix<double> left(const Gemm<double>& p) const {
    return pack_left(p.left, p.rows, p.depth, left_);
  }

 private:
  double* right_ = workspace<double>(Workspace::gemm, right_size + packed_left_size);
  double* left_ = right_ + right_size;
};

bool has_f64_microkernel() { return true; }

void f64_gemm(const Gemm<double>& gemm, const RowScheduler* scheduler, const Prefetcher& next) {
  microkernel_gemm<F64Microkernel, F64Packer>(gemm, scheduler, next);
}
#else
bool has_f64_microkernel() { return false; }

void f64_gemm(const Gemm<double>& gemm, const RowScheduler* scheduler, const Prefetcher& next) {
  openblas_dgemm(gemm, scheduler, next);
}
#endif

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(f64_gemm);
HWY_EXPORT(has_f64_microkernel);

void f64_gemm(const Gemm<double>& gemm, const RowScheduler* scheduler, const Prefetcher& next) {
  HWY_DYNAMIC_DISPATCH(f64_gemm)(gemm, scheduler, next);
}
bool has_f64_microkernel() { return HWY_DYNAMIC_DISPATCH(has_f64_microkernel)(); }

}  // namespace reel::detail::host
#endif
