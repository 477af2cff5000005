// What the int8 engines share: rounding the input, and the pass over a weight's panels. Highway
// includes this once for each target.
#if defined(REEL_CPU_GEMM_INT8_PASSES_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_INT8_PASSES_HPP
#undef REEL_CPU_GEMM_INT8_PASSES_HPP
#else
#define REEL_CPU_GEMM_INT8_PASSES_HPP
#endif

#include <bit>

#include "cpu/gemm/block_readers.hpp"
#include "cpu/gemm/int8_product.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// `zero` is that of the weight's codes, and `in_halves` says that it has two scales in a run.
HWY_INLINE void round_run(const float* x, int zero, bool in_halves, RoundedRun& to) {
  const Tag<std::int32_t> tag;
  // As integers, a NaN's bits are the largest, so it reaches the scale and the result.
  Ints largest = hn::Zero(tag);
  for (Dim i = 0; i < int8_run; i += lanes<float>) {
    largest = hn::Max(largest, hn::BitCast(tag, hn::Abs(load(x + i))));
  }
  const auto size = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(tag, largest)));
  const Vec<float> gain = hn::Set(Tag<float>{}, size > 1e-35F ? 127 / size : 0);

  Ints sums[2] = {hn::Zero(tag), hn::Zero(tag)};
  const hn::Rebind<std::int8_t, Tag<std::int32_t>> bytes;
  for (Dim i = 0; i < int8_run; i += lanes<float>) {
    const Ints codes = hn::NearestInt(load(x + i) * gain);
    hn::StoreU(hn::DemoteTo(bytes, codes), bytes, reinterpret_cast<std::int8_t*>(&to.words) + i);
    sums[i / 16] += codes;
  }
  // Only the codes of a NaN could overflow, and those do not matter.
  const auto total = [&](Ints of) { return Dim{hn::GetLane(hn::SumOfLanes(tag, of))}; };
  const Dim first = total(in_halves ? sums[0] : sums[0] + sums[1]);
  const Dim second = in_halves ? total(sums[1]) : 0;
  to.scale = size * (1.0F / 127);
  to.total = to.scale * static_cast<float>(first + second);
  to.start = {static_cast<std::int32_t>(-zero * first), static_cast<std::int32_t>(-zero * second)};
}

template <bool WantsSignedBytes>
void round_rows(Matrix<float> x, Dim rows, Dim depth, DType weight, RoundedRun* to) {
  int zero = 0;
  bool in_halves = false;
  with_block_reader(weight, [&](auto reader) {
    zero = WantsSignedBytes && reader.bits == 8 ? 0 : reader.zero;
    in_halves = reader.scales == 2;
  });
  for (Dim row = 0; row < rows; ++row) {
    for (Dim run = 0; run < depth / int8_run; ++run) {
      round_run(x.at(row, run * int8_run), zero, in_halves, to[run * rows + row]);
    }
  }
}

/// Adds a run's integer sums, one for each of its scales, to a vector of a row's f32 sums.
template <class Reader>
HWY_INLINE void add_scaled(const Ints* dots, const WeightRun& weights, const RoundedRun& x,
                           float* sums) {
  const Vec<float> scale = hn::Set(Tag<float>{}, x.scale);
  Vec<float> sum = load(sums);
  for (int i = 0; i < Reader::scales; ++i) {
    sum = hn::MulAdd(as_floats(dots[i]), weights.scales[i] * scale, sum);
  }
  if constexpr (Reader::has_offset) {
    sum = hn::MulAdd(weights.offset, hn::Set(Tag<float>{}, x.total), sum);
  }
  store(sum, sums);
}

/// Reads the panels once, in order. Step::add(block, run, x, rows, sums) adds one run of a panel's
/// block to the sums [rows, 32].
template <class Reader, class Step>
HWY_NOINLINE HWY_FLATTEN void pass_over_panels(const Int8Product& p) {
  constexpr int runs = block_length(Reader::dtype) / int8_run;
  constexpr Dim block_bytes = traits_of(Reader::dtype).bytes * panel_rows;
  alignas(64) float sums[most_int8_rows * panel_rows];
  const std::byte* block = p.panels;
  const Dim rows = p.rows;
  for (Dim column = 0; column < p.columns; column += panel_rows) {
    for (Dim i = 0; i < rows * panel_rows; i += lanes<float>) store(splat<float>(0), sums + i);
    const RoundedRun* x = p.x;
    for (Dim k = 0; k < p.depth; k += runs * int8_run, block += block_bytes) {
#pragma GCC unroll 1
      for (int run = 0; run < runs; ++run, x += rows) {
        for (Dim line = 0; line < block_bytes / runs; line += 64) {
          prefetch_ahead(block + run * (block_bytes / runs) + line);
        }
        Step::add(block, run, x, rows, sums);
      }
    }
    for (Dim row = 0; row < rows; ++row) {
      for_each_vector<float>(0, std::min(panel_rows, p.columns - column),
                             [from = sums + row * panel_rows, out = p.out.at(row, column),
                              addend = p.addend.from(row, column).data](auto at) {
                               const Vec<float> sum = load(from + at.index);
                               at.store(addend != nullptr ? sum + at.load(addend) : sum, out);
                             });
    }
  }
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
