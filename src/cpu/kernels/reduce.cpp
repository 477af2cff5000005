#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

// The order of every sum here follows from the shape alone. The loops are plain, and the
// compiler vectorises them for each target.

template <class T>
struct Sum {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;
  using OfTotals = Sum<Total>;
  static constexpr Total start = 0;
  static HWY_INLINE Total join(Total a, Total b) { return a + b; }
};

template <class T, bool Largest>
struct Extreme {
  using Total = T;
  using OfTotals = Extreme;
  using Limits = std::numeric_limits<T>;
  static constexpr T start = Limits::has_infinity
                                 ? (Largest ? -Limits::infinity() : Limits::infinity())
                                 : (Largest ? Limits::lowest() : Limits::max());
  /// NaN wins.
  static HWY_INLINE T join(T a, T b) {
    const bool wins = Largest ? b > a : b < a;
    if constexpr (std::is_floating_point_v<T>) return (wins | std::isnan(b)) ? b : a;
    return wins ? b : a;
  }
};

/// Joins `count` rows, a `step` apart, of `width` elements each into `totals`.
template <class Op, class T>
HWY_INLINE void join_rows(const T* rows, Dim count, Dim step, Dim width, Dim stride,
                          typename Op::Total* HWY_RESTRICT totals) {
  std::fill_n(totals, width, Op::start);
  for (Dim row = 0; row < count; ++row) {
    for (Dim i = 0; i < width; ++i) totals[i] = Op::join(totals[i], rows[row * step + i * stride]);
  }
}

/// One copy serves every width and stride that is not known when compiling.
template <class Op, class T>
#if __has_cpp_attribute(gnu::noclone)
[[gnu::noclone]]
#endif
HWY_NOINLINE void
join_any_rows(const T* rows, Dim count, Dim step, Dim width, Dim stride,
              typename Op::Total* HWY_RESTRICT totals) {
  join_rows<Op>(rows, count, step, width, stride, totals);
}

/// The line is read as rows of a fixed width so that the additions do not wait for each other.
template <class Op, class T>
typename Op::Total join_line(const T* line, Dim count, Dim stride) {
  constexpr Dim width = 32;
  typename Op::Total total = Op::start;
  if (count >= width) {
    std::array<typename Op::Total, width> totals;
    // With a constant stride, the totals stay in registers.
    if (stride == 1) {
      join_rows<Op>(line, count / width, width, width, 1, totals.data());
    } else {
      join_any_rows<Op>(line, count / width, width * stride, width, stride, totals.data());
    }
    for (const auto partial : totals) total = Op::join(total, partial);
  }
  for (Dim i = count / width * width; i < count; ++i) total = Op::join(total, line[i * stride]);
  return total;
}

/// Cuts the length into pieces, and writes each one's totals to out [outer, pieces, inner].
template <class Op, class T, class Out>
void reduce_pieces(const View& x, Dim piece, Out* out) {
  constexpr Dim band = 2048;
  const Dim length = x.shape[1];
  const Dim inner = x.shape[2];
  const Dim pieces = std::max<Dim>(ceil_div(length, piece), 1);
  const Dim bands = ceil_div(inner, band);
  const Dim per_task = rows_per_task(std::min(length, piece) * std::min(inner, band));
  parallel_blocks(x.shape[0] * pieces * bands, per_task, [&](Dim begin, Dim end) {
    for (Dim part = begin; part < end; ++part) {
      const Dim column = part % bands * band;
      const Dim row = part / bands % pieces * piece;
      const Dim count = std::min(piece, length - row);
      const T* from = x.as<T>() + part / bands / pieces * x.strides[0] + row * x.strides[1] +
                      column * x.strides[2];
      Out* to = out + part / bands * inner + column;
      if (inner == 1) {
        *to = static_cast<Out>(join_line<Op>(from, count, x.strides[1]));
        continue;
      }
      const Dim width = std::min(band, inner - column);
      std::array<typename Op::Total, band> totals;
      join_any_rows<Op>(from, count, x.strides[1], width, x.strides[2], totals.data());
      for (Dim i = 0; i < width; ++i) to[i] = static_cast<Out>(totals[i]);
    }
  });
}

template <class Op, class T, class Out = T>
void reduce_as(const View& x, const View& out) {
  using Total = typename Op::Total;
  const Dim length = x.shape[1];
  const Dim inner = x.shape[2];
  const Dim piece = std::max({rows_per_task(inner), Dim{128}, ceil_div(length, 1024)});
  if (length <= piece) return reduce_pieces<Op, T>(x, piece, out.as<Out>());
  const Dim pieces = ceil_div(length, piece);
  const Scratch<Total> partials(x.shape[0] * pieces * inner);
  reduce_pieces<Op, T>(x, piece, partials.data());
  reduce_pieces<typename Op::OfTotals, Total>(
      {.data = reinterpret_cast<std::byte*>(partials.data()),
       .shape = {x.shape[0], pieces, inner},
       .strides = {pieces * inner, inner, 1}},
      pieces, out.as<Out>());
}

void reduce(Reduce op, const View& x, const View& out) {
  with_element_type(x.dtype, [&]<class T>(T) {
    if (op == Reduce::max) return reduce_as<Extreme<T, true>, T>(x, out);
    if (op == Reduce::min) return reduce_as<Extreme<T, false>, T>(x, out);
    if constexpr (std::is_same_v<T, bool>) {
      // The compiler vectorises a sum of bytes, but not one of bools.
      reduce_as<Sum<T>, std::uint8_t, Dim>(x, out);
    } else {
      reduce_as<Sum<T>, T>(x, out);
    }
  });
}

/// The sum is in f64, where the square of no f32 overflows.
template <class T>
double squares_of(const T* x, Dim count) {
  constexpr Dim width = 32;
  std::array<double, width> totals{};
  for (; count >= width; count -= width, x += width) {
    prefetch_ahead(x);
    prefetch_ahead(x + width / 2);
    for (Dim i = 0; i < width; ++i) totals[i] += double{x[i]} * x[i];
  }
  for (Dim i = 0; i < count; ++i) totals[i] += double{x[i]} * x[i];
  return std::accumulate(totals.begin(), totals.end(), 0.0);
}

void sum_squares(std::span<const View> parts, const View& out) {
  struct Piece {
    const View* part;
    Dim begin, count;
    double total;
  };
  constexpr Dim length = 2 * grain;
  std::vector<Piece> pieces;
  for (const View& part : parts) {
    const Dim count = part.shape.numel();
    for (Dim begin = 0; begin < count; begin += length) {
      pieces.push_back({&part, begin, std::min(length, count - begin), 0});
    }
  }
  parallel_for(std::ssize(pieces), [&](Dim task) {
    Piece& piece = pieces[static_cast<std::size_t>(task)];
    with_floating_type(piece.part->dtype, [&]<class T>(T) {
      piece.total = squares_of(piece.part->as<T>() + piece.begin, piece.count);
    });
  });
  double total = 0;
  for (const Piece& piece : pieces) total += piece.total;
  *out.as<double>() = total;
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(reduce);
HWY_EXPORT(sum_squares);

void reduce(Reduce op, const View& x, const View& out) { HWY_DYNAMIC_DISPATCH(reduce)(op, x, out); }
void sum_squares(std::span<const View> parts, const View& out) {
  HWY_DYNAMIC_DISPATCH(sum_squares)(parts, out);
}

}  // namespace reel::detail::host
#endif
