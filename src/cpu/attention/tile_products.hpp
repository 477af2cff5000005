// The products of flash attention's tiles. Highway includes this once for each target.
#if defined(REEL_CPU_ATTENTION_TILE_PRODUCTS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_ATTENTION_TILE_PRODUCTS_HPP
#undef REEL_CPU_ATTENTION_TILE_PRODUCTS_HPP
#else
#define REEL_CPU_ATTENTION_TILE_PRODUCTS_HPP
#endif

#include <utility>

#include "cpu/attention/plan.hpp"
#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// A tile's rows are a little further apart than they are long, so that a column of it is spread
/// over all the sets of the L1 cache.
inline constexpr Dim tile_stride = attention_block + 16;

/// A PrefetchQueue holds the rows that will be read next, in order.
class PrefetchQueue {
 public:
  void clear() { next_ = end_ = 0; }
  void push(const Prefetcher& rows) {
    if (end_ < std::ssize(queue_)) queue_[end_++] = rows;
  }
  Prefetcher pop() { return next_ < end_ ? queue_[next_++] : Prefetcher(); }

  HWY_INLINE void fetch(Dim lines) {
    if (next_ == end_) return;
    Prefetcher rows = queue_[next_];
    for (Dim left = std::min(lines, rows.lines); left > 0; --left) rows.fetch_line();
    rows.lines -= lines;
    queue_[next_] = rows;
    if (rows.lines <= 0) ++next_;
  }

 private:
  std::array<Prefetcher, 8> queue_;
  Dim next_ = 0, end_ = 0;
};

/// This microkernel takes the place of the f32 engine's, whose setting up takes a tenth of the time
/// at a depth of 64. Each sum has the engine's order. The columns are whole vectors, and the left
/// factor has consecutive columns, or is a transposed tile.
template <bool Transposed>
class ShallowMicrokernel {
 public:
  static void multiply(const Gemm<float>& p, PrefetchQueue& ahead) {
    static constexpr auto by_height = all_heights(std::make_integer_sequence<int, most_rows>{});
    for (Dim row = 0; row < p.rows;) {
      // Fewer than four rows would not hide the latency of a multiplication.
      const Dim left = p.rows - row;
      const Dim rows = left > most_rows && left < most_rows + 4 ? ceil_div(left, 2)
                                                                : std::min<Dim>(left, most_rows);
      by_height[rows - 1](p, row, ahead);
      row += rows;
    }
  }

 private:
  static constexpr int most_rows = 6;
  static constexpr int most_vectors = lanes<float> == 8 ? 2 : 4;

  template <int... Index>
  static constexpr auto all_heights(std::integer_sequence<int, Index...> /*indices*/) {
    return std::array{&multiply_rows<Index + 1>...};
  }

  template <int Rows, int Vectors = most_vectors>
  static HWY_INLINE void multiply_columns(const Gemm<float>& p, Dim row, Dim column,
                                          PrefetchQueue& ahead) {
    for (; column + Vectors * lanes<float> <= p.columns; column += Vectors * lanes<float>) {
      ahead.fetch(p.depth * Vectors / 8 + 2);
      multiply_tile<Rows, Vectors>(p, row, column);
    }
    if constexpr (Vectors > 1) multiply_columns<Rows, Vectors / 2>(p, row, column, ahead);
  }

  template <int Rows>
  static void multiply_rows(const Gemm<float>& p, Dim row, PrefetchQueue& ahead) {
    multiply_columns<Rows>(p, row, 0, ahead);
  }

  template <int Rows, int Vectors>
  static HWY_INLINE void multiply_tile(const Gemm<float>& p, Dim row, Dim column) {
    constexpr Dim width = lanes<float>;
    Vec<float> sums[Rows][Vectors];
#pragma GCC unroll 24
    for (int n = 0; n < Rows * Vectors; ++n) sums[n / Vectors][n % Vectors] = splat<float>(0);

    const Dim left_row = Transposed ? 1 : p.left.row_stride;
    const Dim right_step = p.right.row_stride;
    const float* left = p.left.data + row * left_row;
    const float* right = p.right.data + column;
#pragma GCC unroll 2
    for (Dim k = p.depth; k > 0; --k, left += Transposed ? tile_stride : 1, right += right_step) {
      Vec<float> across[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) across[j] = load(right + j * width);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) {
        const Vec<float> down = hn::Set(Tag<float>{}, left[i * left_row]);
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(down, across[j], sums[i][j]);
      }
    }

    const Dim out_row = p.out.row_stride;
    float* out = p.out.data + row * out_row + column;
    if (p.addend.data != nullptr) {
#pragma GCC unroll 24
      for (int n = 0; n < Rows * Vectors; ++n) {
        sums[n / Vectors][n % Vectors] += load(out + n / Vectors * out_row + n % Vectors * width);
      }
    }
#pragma GCC unroll 24
    for (int n = 0; n < Rows * Vectors; ++n) {
      store(sums[n / Vectors][n % Vectors], out + n / Vectors * out_row + n % Vectors * width);
    }
  }
};

/// A RightFactor is a buffer that many products read. Its columns are whole vectors.
template <class T>
struct RightFactor {
  Matrix<T> buffer;
  Dim depth = 0, columns = 0;
  bool is_prepacked = false;

  // Only a factor that is not prepacked has parts.
  RightFactor with_rows(Dim first, Dim count) const {
    return {buffer.from(first, 0), count, columns, is_prepacked};
  }
  RightFactor with_columns(Dim first, Dim count) const {
    return {buffer.from(0, first), depth, count, is_prepacked};
  }
};

/// TileProducts multiplies on the plan's engine, and meanwhile prefetches what is in `ahead`.
template <class T>
class TileProducts {
 public:
  explicit TileProducts(const AttentionPlan& plan)
      : engine_(plan.engine), is_shallow_(plan.has_f32_microkernel() && plan.key_width <= 128) {}

  /// Whether a part of a tile costs only its share of the whole.
  bool takes_parts() const { return is_shallow_; }

  /// The buffer must be filled first. Only products may read it afterwards.
  RightFactor<T> factor(const Matrix<T>& buffer, Dim depth, Dim columns) const {
    RightFactor<T> right{buffer, depth, round_up(columns, lanes<T>)};
    if constexpr (std::is_same_v<T, float>) {
      right.is_prepacked = !is_shallow_ && engine_.prepack != nullptr && depth > 0 && columns > 0 &&
                           engine_.prepack(buffer, attention_block, right.columns, depth);
    }
    return right;
  }

  /// out = left right, for so many rows.
  void set(const Matrix<T>& out, Dim rows, const Matrix<T>& left, const RightFactor<T>& right) {
    multiply({rows, right.columns, right.depth, left, right.buffer, out}, right.is_prepacked);
  }
  /// out += left right.
  void add(const Matrix<T>& out, Dim rows, const Matrix<T>& left, const RightFactor<T>& right) {
    multiply({rows, right.columns, right.depth, left, right.buffer, out, out}, right.is_prepacked);
  }

  PrefetchQueue ahead;

 private:
  void multiply(Gemm<T> product, bool is_prepacked) {
    if constexpr (std::is_same_v<T, float>) {
      if (is_shallow_ && product.left.row_stride == 1 &&
          product.left.column_stride == tile_stride) {
        return ShallowMicrokernel<true>::multiply(product, ahead);
      }
      if (is_shallow_) return ShallowMicrokernel<false>::multiply(product, ahead);
    }
    if (product.columns == 0) return;
    product.right_is_prepacked = is_prepacked;
    if (product.depth > 0) return host::multiply(engine_, product, ahead.pop());
    // Only a width of 0 leads here, and those products have no addend.
    for (Dim i = 0; i < product.rows; ++i) std::fill_n(product.out.at(i, 0), product.columns, 0);
  }

  const GemmEngine& engine_;
  bool is_shallow_;
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
