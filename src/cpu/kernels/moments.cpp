#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/moments.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

// All sums are in f64, where no product of two f32 overflows, and in an order that follows from the
// shape alone.

template <class T>
HWY_INLINE Vec<double> load_doubles(const T* from) {
  if constexpr (std::is_same_v<T, double>) {
    return load(from);
  } else {
    return hn::PromoteTo(Tag<double>{}, hn::LoadU(hn::Rebind<float, Tag<double>>{}, from));
  }
}

/// A Strip is `count` rows, a `step` apart, of `width` elements each.
template <class T>
struct Strip {
  const T* x;
  const T* factor;
  const T* centre;
  Dim count, step, width;
};

/// Adds the terms of the vector at `at` to the two sums.
template <bool HasFactor, class T>
HWY_INLINE void add_vector(const Strip<T>& strip, Dim at, Vec<double> centre, Vec<double>& sums,
                           Vec<double>& products) {
  const Vec<double> centered = load_doubles(strip.x + at) - centre;
  const Vec<double> f = HasFactor ? load_doubles(strip.factor + at) : centered;
  sums += f;
  products = hn::MulAdd(
      f, HasFactor ? hn::IfThenZeroElse(f == splat<double>(0), centered) : centered, products);
}

template <bool HasFactor, class T>
HWY_INLINE void add_element(const Strip<T>& strip, Dim at, double centre, double& sum,
                            double& product) {
  const double centered = strip.x[at] - centre;
  const double f = HasFactor ? strip.factor[at] : centered;
  sum += f;
  product += f * (HasFactor && f == 0 ? 0 : centered);
}

template <bool HasFactor, class T>
void sum_line(const Strip<T>& strip, double* first, double* second) {
  constexpr Dim width = lanes<double>;
  const Vec<double> centre = splat<double>(*strip.centre);
  // Two sets of sums, so that the additions do not wait for each other.
  Vec<double> sums = splat<double>(0), products = sums, more_sums = sums, more_products = sums;
  Dim i = 0;
  for (; i + 2 * width <= strip.count; i += 2 * width) {
    add_vector<HasFactor>(strip, i, centre, sums, products);
    add_vector<HasFactor>(strip, i + width, centre, more_sums, more_products);
  }
  for (; i + width <= strip.count; i += width)
    add_vector<HasFactor>(strip, i, centre, sums, products);
  double sum = hn::GetLane(hn::SumOfLanes(Tag<double>{}, sums + more_sums));
  double product = hn::GetLane(hn::SumOfLanes(Tag<double>{}, products + more_products));
  for (; i < strip.count; ++i) add_element<HasFactor>(strip, i, *strip.centre, sum, product);
  *first = sum;
  *second = product;
}

template <bool HasFactor, class T>
void sum_columns(const Strip<T>& given, double* first, double* second) {
  if (given.step == 1) return sum_line<HasFactor>(given, first, second);
  // A copy, which the stores below cannot change.
  const Strip<T> strip = given;
  std::fill_n(first, strip.width, 0);
  std::fill_n(second, strip.width, 0);
  for (Dim start = 0; start < strip.count * strip.step; start += strip.step) {
    Dim i = 0;
    for (; i + lanes<double> <= strip.width; i += lanes<double>) {
      Vec<double> sums = load(first + i);
      Vec<double> products = load(second + i);
      add_vector<HasFactor>(strip, start + i, load_doubles(strip.centre + i), sums, products);
      store(sums, first + i);
      store(products, second + i);
    }
    for (; i < strip.width; ++i) {
      add_element<HasFactor>(strip, start + i, strip.centre[i], first[i], second[i]);
    }
  }
}

template <class T>
void moments_as(const View& x, const View& centre, const View& factor, const View& out) {
  constexpr Dim band = 1024;
  const Dim outer = x.shape[0];
  const Dim length = x.shape[1];
  const Dim inner = x.shape[2];
  const Dim piece = std::max({rows_per_task(inner), Dim{128}, ceil_div(length, 1024)});
  const Dim pieces = std::max<Dim>(ceil_div(length, piece), 1);
  const Dim bands = ceil_div(inner, band);
  const Dim half = outer * pieces * inner;
  const Scratch<double> partials(pieces > 1 ? 2 * half : 0);
  double* sums = pieces > 1 ? partials.data() : out.as<double>();
  const Dim per_task = rows_per_task(std::min(length, piece) * std::min(inner, band));
  parallel_blocks(outer * pieces * bands, per_task, [&](Dim begin, Dim end) {
    for (Dim part = begin; part < end; ++part) {
      const Dim column = part % bands * band;
      const Dim row = part / bands % pieces * piece;
      const Dim block = part / bands / pieces;
      const Dim at = (block * length + row) * inner + column;
      const Strip<T> strip{x.as<T>() + at,
                           factor.present ? factor.as<T>() + at : nullptr,
                           centre.as<T>() + block * inner + column,
                           std::min(piece, length - row),
                           inner,
                           std::min(band, inner - column)};
      double* first = sums + part / bands * inner + column;
      (factor.present ? sum_columns<true, T> : sum_columns<false, T>)(strip, first, first + half);
    }
  });
  if (pieces == 1) return;
  host::reduce(Reduce::sum,
               {reinterpret_cast<std::byte*>(sums),
                DType::f64,
                {2 * outer, pieces, inner},
                {pieces * inner, inner, 1}},
               out);
}

void moments(const View& x, const View& centre, const View& factor, const View& out) {
  with_floating_type(x.dtype, [&]<class T>(T) { moments_as<T>(x, centre, factor, out); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(moments);

void moments(const View& x, const View& centre, const View& factor, const View& out) {
  HWY_DYNAMIC_DISPATCH(moments)(x, centre, factor, out);
}

}  // namespace reel::detail::host
#endif
