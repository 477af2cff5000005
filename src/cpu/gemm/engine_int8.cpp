#include "cpu/gemm/cpu_facts.hpp"
#include "cpu/gemm/engine_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/engine_int8.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/int8_dots.hpp"
#include "cpu/gemm/int8_passes.hpp"

// The int8 engines on vectors. A run of weights stays in the registers while all the input's rows
// go by, so one microkernel serves decoding and prompts alike, and unpacking is paid once for all
// rows.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

template <class Reader, template <int> class Sum>
struct VectorStep {
  /// The codes of so many vectors fill half of the registers.
  static constexpr int vectors = lanes<float> == 8 || lanes<float> == 1 ? 1 : 2;
  /// A dot product waits for the one before it, so several rows take turns.
  static constexpr int rows_together = lanes<float> == 16 ? 2 : 1;

  static HWY_INLINE void add(const std::byte* block, int run, const RoundedRun* x, Dim rows,
                             float* sums) {
#pragma GCC unroll 1
    for (Dim lane = 0; lane < panel_rows; lane += vectors * lanes<float>) {
      WeightRun weights[vectors];
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) {
        Reader::read({block, lane + v * lanes<float>}, run, weights[v]);
      }
      Dim row = 0;
      for (; row + rows_together <= rows; row += rows_together) {
        add_rows<rows_together>(weights, x + row, sums + row * panel_rows + lane);
      }
      if (rows_together > 1 && row < rows) {
        add_rows<1>(weights, x + row, sums + row * panel_rows + lane);
      }
    }
  }

  template <int Rows>
  static HWY_INLINE void add_rows(const WeightRun* weights, const RoundedRun* x, float* sums) {
    constexpr int steps = 8 / Reader::scales;
    Ints dots[Rows][vectors][Reader::scales];
#pragma GCC unroll 2
    for (int part = 0; part < Reader::scales; ++part) {
      Sum<Reader::bits> partial[Rows][vectors];
#pragma GCC unroll 8
      for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) {
          const Quads word = hn::Set(Tag<std::uint32_t>{}, x[r].words[part * steps + step]);
#pragma GCC unroll 2
          for (int v = 0; v < vectors; ++v) {
            if (step == 0) partial[r][v].sum = hn::Set(Tag<std::int32_t>{}, x[r].start[part]);
            partial[r][v].add(step, weights[v].codes[part * steps + step], word);
            if (step == steps - 1) dots[r][v][part] = partial[r][v].total();
          }
        }
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      // A copy, which the stores to the sums cannot change.
      const RoundedRun scales{{}, x[r].scale, x[r].total, {}};
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) {
        add_scaled<Reader>(dots[r][v], weights[v], scales,
                           sums + r * panel_rows + v * lanes<float>);
      }
    }
  }
};

template <template <int> class Sum>
void multiply_on_vectors(const Int8Product& p) {
  with_block_reader(
      p.dtype, [&]<class Reader>(Reader) { pass_over_panels<Reader, VectorStep<Reader, Sum>>(p); });
}

template <template <int> class Sum>
constexpr Int8Kernels vector_kernels{round_rows<Sum<8>::wants_signed_bytes>,
                                     multiply_on_vectors<Sum>};

constexpr bool target_has_int8_dot = !std::is_same_v<DotSum<8>, PortableSum<8>>;

bool has_int8_dot_products() { return target_has_int8_dot && this_cpu().has_int8_dot; }

const Int8Kernels& int8_kernels() { return vector_kernels<PortableSum>; }

template <bool HasDot = target_has_int8_dot>
const Int8Kernels& kernels_with_dot() {
  if constexpr (HasDot) {
    return vector_kernels<DotSum>;
  } else {
    return int8_kernels();
  }
}

const Int8Kernels& int8_dot_kernels() { return kernels_with_dot(); }

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(has_int8_dot_products);
HWY_EXPORT(int8_kernels);
HWY_EXPORT(int8_dot_kernels);

bool has_int8_dot_products() { return HWY_DYNAMIC_DISPATCH(has_int8_dot_products)(); }
const Int8Kernels& int8_kernels() { return HWY_DYNAMIC_DISPATCH(int8_kernels)(); }
const Int8Kernels& int8_dot_kernels() { return HWY_DYNAMIC_DISPATCH(int8_dot_kernels)(); }

}  // namespace reel::detail::host
#endif
