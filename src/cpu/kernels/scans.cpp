#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

// These kernels go along each line of the middle axis of [outer, length, inner].
namespace reel::detail::host {
namespace {

/// Calls body(line, first), where `first` starts the line's `results` in an output whose
/// elements along it are `inner` apart. A body with a third parameter gets room for a line's
/// places.
template <class T, class Body>
void for_each_line(const View& x, Dim results, const Body& body) {
  constexpr bool needs_room = std::is_invocable_v<Body, const T*, Dim, Dim*>;
  const Dim inner = x.shape[2];
  parallel_blocks(x.shape[0] * inner, rows_per_task(x.shape[1]), [&](Dim begin, Dim end) {
    std::optional<Scratch<Dim>> room;
    if (needs_room) room.emplace(x.shape[1]);
    for (Dim line = begin; line < end; ++line) {
      const Dim outer = line / inner;
      const Dim column = line % inner;
      const T* from = x.as<T>() + outer * x.strides[0] + column * x.strides[2];
      const Dim first = outer * results * inner + column;
      if constexpr (needs_room) {
        body(from, first, room->data());
      } else {
        body(from, first);
      }
    }
  });
}

template <class T, class Total>
void cumsum_as(const View& x, const View& out) {
  const Dim length = x.shape[1];
  for_each_line<T>(x, length,
                   [&, step = x.strides[1], inner = x.shape[2]](const T* line, Dim first) {
                     Total total = 0;
                     for (Dim i = 0; i < length; ++i) {
                       total += line[i * step];
                       out.as<T>()[first + i * inner] = static_cast<T>(total);
                     }
                   });
}

/// NaN is larger than any number.
template <class T>
bool is_larger(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return a > b || (std::isnan(a) && !std::isnan(b));
  return a > b;
}

/// Writes places that include those of the k largest, and returns how many.
template <class T>
Dim places_to_rank(const T* line, [[maybe_unused]] Dim step, Dim length, [[maybe_unused]] Dim k,
                   Dim* places) {
  if constexpr (std::is_floating_point_v<T>) {
    if (step == 1) return top_k_candidates(line, length, k, places);
  }
  std::iota(places, places + length, 0);
  return length;
}

/// The true places come first. The loop has no branch on a flag, which would be mispredicted.
void top_flags(const View& x, const View& out) {
  const Dim length = x.shape[1];
  const Dim k = out.shape[1];
  for_each_line<bool>(x, k,
                      [=, step = x.strides[1], inner = x.shape[2], places = out.as<Dim>()](
                          const bool* line, Dim first) {
                        Dim found = 0;
                        for (const bool wanted : {true, false}) {
                          for (Dim i = 0; i < length && found < k; ++i) {
                            places[first + found * inner] = i;
                            found += Dim{line[i * step] == wanted};
                          }
                        }
                      });
}

}  // namespace

void cumsum(const View& x, const View& out) {
  if (x.dtype == DType::i64) return cumsum_as<std::uint64_t, std::uint64_t>(x, out);
  with_floating_type(x.dtype, [&]<class T>(T) { cumsum_as<T, double>(x, out); });
}

void top_k(const View& x, const View& out) {
  const Dim length = x.shape[1];
  const Dim k = out.shape[1];
  if (k == 0) return;
  if (x.dtype == DType::boolean) return top_flags(x, out);
  if (k >= 32 && 8 * k >= length) return top_k_by_sorting(x, out);
  with_element_type(x.dtype, [&]<class T>(T) {
    for_each_line<T>(x, k, [&, step = x.strides[1]](const T* line, Dim first, Dim* places) {
      if (k == 1 && (step != 1 || length <= 64 || !std::is_floating_point_v<T>)) {
        Dim best = 0;
        for (Dim i = 1; i < length; ++i) {
          if (is_larger(line[i * step], line[best * step])) best = i;
        }
        out.as<Dim>()[first] = best;
        return;
      }
      const auto comes_first = [&](Dim i, Dim j) {
        const T a = line[i * step];
        const T b = line[j * step];
        return is_larger(a, b) || (i < j && !is_larger(b, a));
      };
      const Dim count = places_to_rank(line, step, length, k, places);
      if (count <= 4 * k) {
        std::sort(places, places + count, comes_first);
      } else {
        std::partial_sort(places, places + k, places + count, comes_first);
      }
      for (Dim i = 0; i < k; ++i) out.as<Dim>()[first + i * x.shape[2]] = places[i];
    });
  });
}

}  // namespace reel::detail::host
