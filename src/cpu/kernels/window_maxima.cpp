#include <vector>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/window_maxima.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Max pooling's search. Neighbouring windows of the last axis lie along the vector's lanes.
template <class T>
void window_maxima_as(const View& x, std::span<const View, 3> taps, const View& out) {
  using Index = hwy::MakeSigned<T>;
  const Dim height = x.shape[2];
  const Dim width = x.shape[3];
  const Dim plane = x.shape.from(1).numel();
  const Dim rows = taps[0].shape[0] * taps[1].shape[0];
  const Dim outputs = taps[2].shape[0];

  // Where each line of a row's windows starts, and the last axis's table as [taps, outputs].
  const Dim lines = taps[0].shape[1] * taps[1].shape[1];
  std::vector<Index> starts;
  for (Dim row = 0; row < rows; ++row) {
    const Dim* zs = taps[0].as<Dim>() + row / taps[1].shape[0] * taps[0].shape[1];
    const Dim* ys = taps[1].as<Dim>() + row % taps[1].shape[0] * taps[1].shape[1];
    for (const Dim z : std::span(zs, taps[0].shape[1])) {
      for (const Dim y : std::span(ys, taps[1].shape[1])) {
        starts.push_back(static_cast<Index>((z * height + y) * width));
      }
    }
  }
  const Dim across = taps[2].shape[1];
  const Dim pitch = round_up(outputs, lanes<T>);
  std::vector<Index> columns(across * pitch);
  for (Dim i = 0; i < outputs * across; ++i) {
    columns[i % across * pitch + i / across] = static_cast<Index>(taps[2].as<Dim>()[i]);
  }

  const Dim per_task = rows_per_task(outputs * across * lines);
  parallel_blocks(x.shape[0] * rows, per_task, [&](Dim begin, Dim end) {
    for (Dim row = begin; row < end; ++row) {
      const T* image = x.as<T>() + row / rows * plane;
      const Index* start = starts.data() + row % rows * lines;
      for (Dim first = 0; first < outputs; first += lanes<T>) {
        const auto places_at = [&](Dim line, Dim tap) {
          return load(columns.data() + tap * pitch + first) + hn::Set(Tag<Index>{}, start[line]);
        };
        Vec<Index> chosen = places_at(0, 0);
        Vec<T> best = hn::GatherIndex(Tag<T>{}, image, chosen);
        for (Dim line = 0; line < lines; ++line) {
          for (Dim tap = line == 0 ? 1 : 0; tap < across; ++tap) {
            const Vec<Index> places = places_at(line, tap);
            const Vec<T> value = hn::GatherIndex(Tag<T>{}, image, places);
            // The first NaN wins, and so does the first of equal numbers.
            const auto stays = hn::Or(value <= best, hn::IsNaN(best));
            best = hn::IfThenElse(stays, best, value);
            chosen = hn::IfThenElse(hn::RebindMask(Tag<Index>{}, stays), chosen, places);
          }
        }
        std::array<Index, lanes<T>> found;
        store(chosen, found.data());
        std::copy_n(found.data(), std::min(lanes<T>, outputs - first),
                    out.as<Dim>() + row * outputs + first);
      }
    }
  });
}

void window_maxima(const View& x, std::span<const View, 3> taps, const View& out) {
  with_floating_type(x.dtype, [&]<class T>(T) { window_maxima_as<T>(x, taps, out); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(window_maxima);

void window_maxima(const View& x, std::span<const View, 3> taps, const View& out) {
  HWY_DYNAMIC_DISPATCH(window_maxima)(x, taps, out);
}

}  // namespace reel::detail::host
#endif
