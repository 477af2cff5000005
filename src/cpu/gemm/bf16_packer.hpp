// The bf16 engines share this Packer. Highway includes this once for each target.
#if defined(REEL_CPU_GEMM_BF16_PACKER_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_GEMM_BF16_PACKER_HPP
#undef REEL_CPU_GEMM_BF16_PACKER_HPP
#else
#define REEL_CPU_GEMM_BF16_PACKER_HPP
#endif

#include "cpu/gemm/bf16_weight_panels.hpp"
#include "cpu/gemm/blocking.hpp"
#include "cpu/memory/allocator.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// It rounds a factor that is in f32, and only moves one that is in bf16 already. `Needs` has
/// - the type Rounding;
/// - most_steps and most_words, which bound a block of the right factor;
/// - step_unit and column_unit, in whole multiples of which the microkernel reads;
/// - reads_any_left, which is false if the left factor's words must be consecutive in each row.
template <class Microkernel, class Needs>
class PairPacker {
  static constexpr Dim width = Microkernel::tile_columns;
  static constexpr Dim left_words =
      Needs::most_steps * round_up(RowScheduler::most_rows, Microkernel::tile_rows);
  static_assert(left_words >= compact_stride * compact_stride / 2, "a small product must fit");

 public:
  static constexpr const WeightPacking& packing = pair_panels<width, 2 * Needs::step_unit>;
  static constexpr bool may_skip_packing = false;
  static constexpr Dim most_depth = 2 * Needs::most_steps;
  /// Each block of columns packs the left factor anew, so a shallow block is made wider.
  static Dim most_columns(Dim depth) { return Needs::most_words / steps(depth) / 64 * 64; }
  static Dim steps(Dim depth) { return round_up(ceil_div(depth, 2), Needs::step_unit); }

  Panels<width> right(const Gemm<float>& p) const {
    const auto panels = Panels<width>::in(right_, steps(p.depth));
    if (p.packed.width != 0) return panels_of_paired_weight(p, steps(p.depth), panels);
    const auto pack = [&](const auto& x) {
      pack_by_steps(reader(x.transposed(), p.columns, p.depth), steps(p.depth),
                    [panels](Dim column, Dim step) { return panels.at(step, column); });
    };
    p.has_stored_right() ? pack(p.stored_right.as<Bf16>()) : pack(constant(p.right));
    return panels;
  }

  Matrix<float> left(const Gemm<float>& p) const {
    if (!p.has_stored_left()) return packed_left(reader(constant(p.left), p.rows, p.depth));
    const StoredMatrix& x = p.stored_left;
    const bool is_words = x.column_stride == 1 && x.row_stride % 2 == 0 && p.depth % 2 == 0 &&
                          reinterpret_cast<std::uintptr_t>(x.data) % sizeof(float) == 0;
    if (Needs::reads_any_left && is_words) {
      return {reinterpret_cast<float*>(x.data), x.row_stride / 2, 1};
    }
    return packed_left(reader(x.as<Bf16>(), p.rows, p.depth));
  }

  /// This is GemmEngine::prepack. Step k takes the place of row k, which has been read by then.
  static bool prepack(const Matrix<float>& right, Dim rows, Dim columns, Dim depth) {
    if (!is_small_gemm(right, rows, columns, depth) || steps(depth) > depth ||
        columns % Needs::column_unit != 0 || right.row_stride == 1) {
      return false;
    }
    pack_by_steps(reader(constant(right).transposed(), columns, depth), steps(depth),
                  [right](Dim column, Dim step) { return right.at(step, column); });
    return true;
  }

 private:
  static Matrix<const float> constant(const Matrix<float>& x) {
    return {x.data, x.row_stride, x.column_stride};
  }

  template <class T>
  static PairReader<typename Needs::Rounding, T> reader(Matrix<const T> x, Dim lines, Dim depth) {
    return {x, lines, depth};
  }

  Matrix<float> packed_left(const auto& x) const {
    const Dim count = steps(x.depth);
    if constexpr (Needs::reads_any_left) {
      if (x.has_consecutive_lines()) {
        const Dim stride = round_up(x.lines, lanes<float>);
        pack_by_steps(x, count,
                      [to = left_, stride](Dim row, Dim step) { return to + step * stride + row; });
        return {left_, 1, stride};
      }
    }
    const Dim stride = round_up(count, lanes<float>);
    pack_by_lines(x, count,
                  [to = left_, stride](Dim row, Dim step) { return to + row * stride + step; });
    return {left_, stride, 1};
  }

  float* right_ = workspace<float>(Workspace::gemm, Needs::most_words + left_words);
  float* left_ = right_ + Needs::most_words;
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
