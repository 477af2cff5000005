// All vector kernels build on this. Highway includes a kernel's file once for each target, and this
// guard lets the header in again each time.
#if defined(REEL_CPU_SIMD_VECTORS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_SIMD_VECTORS_HPP
#undef REEL_CPU_SIMD_VECTORS_HPP
#else
#define REEL_CPU_SIMD_VECTORS_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "reel/shape.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class V>
using Lane = hn::TFromV<V>;

/// This is a constant, since the targets whose vectors have no fixed size are switched off.
template <class T>
constexpr Dim lanes = static_cast<Dim>(hn::MaxLanes(Tag<T>{}));

template <class T>
HWY_INLINE Vec<T> splat(double value) {
  return hn::Set(Tag<T>{}, static_cast<T>(value));
}
template <class T>
HWY_INLINE Vec<T> load(const T* from) {
  return hn::LoadU(Tag<T>{}, from);
}
template <class T>
HWY_INLINE void store(Vec<T> v, T* to) {
  hn::StoreU(v, Tag<T>{}, to);
}

/// Asks for the memory that a loop going through `at` will reach soon. The CPU's own prefetcher
/// starts anew on every page, and falls behind a loop with much arithmetic.
HWY_INLINE void prefetch_ahead(const void* at) {
  constexpr std::uintptr_t distance = 2048;
  // NOLINTNEXTLINE(*-no-int-to-ptr): the address may lie past the end of the array.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(at) + distance),
                     0, 2);
}

/// A FullVector is the place of one whole vector in a row.
template <class T>
struct FullVector {
  Dim index;

  HWY_INLINE Vec<T> load(const T* row) const { return HWY_NAMESPACE::load(row + index); }
  HWY_INLINE void store(Vec<T> v, T* row) const { HWY_NAMESPACE::store(v, row + index); }
  HWY_INLINE void stream(const auto*... rows) const { (prefetch_ahead(rows + index), ...); }
  HWY_INLINE Vec<T> or_else(Vec<T> v, Vec<T> /*beyond*/) const { return v; }
};

/// A TailVector is the end of a row, which fills only part of a vector. It runs the same arithmetic
/// as the rest, so an element's bits do not depend on where it lies.
template <class T>
struct TailVector {
  Dim index;
  Dim count;

  HWY_INLINE void stream(const auto*... /*rows*/) const {}
  HWY_INLINE auto mask() const { return hn::FirstN(Tag<T>{}, static_cast<std::size_t>(count)); }
  /// Returns v, with `beyond` in the lanes past the end.
  HWY_INLINE Vec<T> or_else(Vec<T> v, Vec<T> beyond) const {
    return hn::IfThenElse(mask(), v, beyond);
  }

#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_INLINE Vec<T> load(const T* row) const {
    std::array<T, lanes<T>> padded{};
    std::copy_n(row + index, count, padded.data());
    return HWY_NAMESPACE::load(padded.data());
  }
  HWY_INLINE void store(Vec<T> v, T* row) const {
    std::array<T, lanes<T>> padded;
    HWY_NAMESPACE::store(v, padded.data());
    std::copy_n(padded.data(), count, row + index);
  }
#else
  HWY_INLINE Vec<T> load(const T* row) const {
    return hn::MaskedLoad(mask(), Tag<T>{}, row + index);
  }
  HWY_INLINE void store(Vec<T> v, T* row) const {
    hn::BlendedStore(v, mask(), Tag<T>{}, row + index);
  }
#endif
};

/// Calls body(at) for each vector of the elements from `begin` to `end`.
template <class T, class Body>
HWY_INLINE HWY_FLATTEN void for_each_vector(Dim begin, Dim end, Body body) {
  Dim index = begin;
  for (; index + lanes<T> <= end; index += lanes<T>) body(FullVector<T>{index});
  if constexpr (lanes<T> != 1) {
    if (index < end) body(TailVector<T>{index, end - index});
  }
}

/// Returns the sum of term(at) over a row. Blocks are added in f64, so a long row loses no
/// accuracy.
template <class T, class Term>
HWY_INLINE double sum_over(Dim count, Term term) {
  constexpr Dim block = 128 * lanes<T>;
  double total = 0;
  for (Dim begin = 0; begin < count; begin += block) {
    Vec<T> partial = splat<T>(0);
    for_each_vector<T>(begin, std::min(count, begin + block),
                       [&](auto at) { partial += at.or_else(term(at), splat<T>(0)); });
    total += hn::GetLane(hn::SumOfLanes(Tag<T>{}, partial));
  }
  return total;
}

/// Applies f to each lane, for functions that have no vector form here.
template <class V, class F>
HWY_INLINE V each_lane(V v, F f) {
  std::array<Lane<V>, lanes<Lane<V>>> values;
  store(v, values.data());
  for (Lane<V>& value : values) value = static_cast<Lane<V>>(f(value));
  return load(values.data());
}

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
