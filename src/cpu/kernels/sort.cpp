#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

// A stable radix sort, most significant digit first. Each digit is cut from the range of the keys
// that are left, so that a skewed distribution costs few more passes than a flat one.
namespace reel::detail::host {
namespace {

/// Keys rise as the values fall. NaN comes first, and the two zeros are equal.
template <class Word, class T>
Word sort_key(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Bits>(value + T{0});
    // This flips all but the sign of a positive number.
    const Bits flips = ((bits >> (8 * sizeof(T) - 1)) - 1) >> 1;
    return std::isnan(value) ? 0 : bits ^ flips;
  } else {
    return static_cast<Bits>(value) ^ (std::numeric_limits<Bits>::max() >> 1);
  }
}

template <class Word>
struct Keyed {
  Word key, place;
};

/// The digit that tells keys in [low, high] apart best.
template <class Word>
struct Digit {
  Digit(Word low, Word high, int bits)
      : low(low),
        shift(std::max(static_cast<int>(std::bit_width<Word>(high - low)) - bits, 0)),
        values((*this)(high) + 1) {}

  Dim operator()(Word key) const { return static_cast<Dim>((key - low) >> shift); }

  Word low;
  int shift;
  Dim values;
};

template <class Word>
std::pair<Word, Word> key_range(Dim begin, Dim end, const auto& key_at) {
  Word low = std::numeric_limits<Word>::max();
  Word high = 0;
  for (Dim i = begin; i < end; ++i) {
    const Word key = key_at(i);
    low = std::min(low, key);
    high = std::max(high, key);
  }
  return {low, high};
}

/// Insertion sort, which is quick where no item is far from its place. `to` may be `from`.
template <class Word>
void insert_in_order(const Keyed<Word>* from, Keyed<Word>* to, Dim count) {
  for (Dim i = 0; i < count; ++i) {
    const Keyed<Word> item = from[i];
    Dim at = i;
    for (; at > 0 && to[at - 1].key > item.key; --at) to[at] = to[at - 1];
    to[at] = item;
  }
}

template <class Word>
void radix_sort(Keyed<Word>* items, Keyed<Word>* spare, Dim count) {
  constexpr Dim few = 16;
  if (count <= few) return insert_in_order(items, items, count);
  const auto range = key_range<Word>(0, count, [=](Dim i) { return items[i].key; });
  if (range.first == range.second) return;
  // While the items fit in the cache, each gets about a bucket of its own.
  const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count)));
  const Digit<Word> digit(range.first, range.second, bits <= 16 ? bits : 11);
  std::vector<Word> ends(static_cast<std::size_t>(digit.values));
  for (Dim i = 0; i < count; ++i) ++ends[digit(items[i].key)];
  Word total = 0;
  Word largest = 0;
  for (Word& end : ends) {
    largest = std::max(largest, end);
    total += std::exchange(end, total);
  }
  for (Dim i = 0; i < count; ++i) spare[ends[digit(items[i].key)]++] = items[i];
  for (Dim bucket = 0, begin = 0; largest > few && bucket < digit.values; ++bucket) {
    const auto end = static_cast<Dim>(ends[bucket]);
    if (end - begin > few) radix_sort(spare + begin, items + begin, end - begin);
    begin = end;
  }
  insert_in_order(spare, items, count);
}

/// One line, and where its first k places go.
template <class T, class Word>
struct SortedLine {
  Word key(Dim index) const { return sort_key<Word>(values[index * step]); }

  /// Sorts the items that come `first` in the result.
  void finish(Keyed<Word>* items, Dim first, Dim count) const {
    if (first >= k || count == 0) return;
    const Scratch<Keyed<Word>> spare(count);
    radix_sort(items, spare.data(), count);
    for (Dim i = 0; i < std::min(count, k - first); ++i) {
      places[(first + i) * places_step] = static_cast<Dim>(items[i].place);
    }
  }

  const T* values;
  Dim step, length;
  Dim* places;
  Dim places_step, k;
};

/// Threads share the first digit by blocks of the line, and then take whole buckets.
template <class T, class Word>
void sort_long_line(const SortedLine<T, Word>& line, Keyed<Word>* items) {
  const Dim block = std::max(8 * grain, ceil_div(line.length, 64));
  const Dim blocks = ceil_div(line.length, block);
  std::vector<std::pair<Word, Word>> ranges(static_cast<std::size_t>(blocks));
  parallel_blocks(line.length, block, [&](Dim begin, Dim end) {
    ranges[begin / block] = key_range<Word>(begin, end, [line](Dim i) { return line.key(i); });
  });
  std::pair<Word, Word> range = ranges.front();
  for (const auto& part : ranges) {
    range = {std::min(range.first, part.first), std::max(range.second, part.second)};
  }
  const Digit<Word> digit(range.first, range.second, 12);

  std::vector<Dim> cursors(static_cast<std::size_t>(blocks * digit.values));
  const auto for_each_key = [&](const auto& use) {
    parallel_blocks(line.length, block, [&](Dim begin, Dim end) {
      const SortedLine<T, Word> own_line = line;
      const Digit<Word> own_digit = digit;
      Dim* cursor = cursors.data() + begin / block * digit.values;
      for (Dim i = begin; i < end; ++i) {
        const Word key = own_line.key(i);
        use(cursor[own_digit(key)]++, Keyed<Word>{key, static_cast<Word>(i)});
      }
    });
  };
  for_each_key([](Dim /*at*/, Keyed<Word> /*item*/) {});
  std::vector<Dim> starts{0};
  for (Dim bucket = 0; bucket < digit.values; ++bucket) {
    Dim total = starts.back();
    for (Dim i = 0; i < blocks; ++i)
      total += std::exchange(cursors[i * digit.values + bucket], total);
    starts.push_back(total);
  }
  for_each_key([items](Dim at, Keyed<Word> item) { items[at] = item; });
  // Floating keys crowd into a few runs of buckets, so each task takes one bucket of every run.
  constexpr Dim tasks = 61;
  parallel_for(tasks, [&](Dim task) {
    for (Dim bucket = task; bucket < digit.values; bucket += tasks) {
      line.finish(items + starts[bucket], starts[bucket], starts[bucket + 1] - starts[bucket]);
    }
  });
}

template <class T, class Word>
void sort_lines(const View& x, const View& out) {
  const Dim length = x.shape[1];
  const Dim inner = x.shape[2];
  const Dim k = out.shape[1];
  const bool is_long = length > 8 * grain;
  const auto sort_some = [&](Dim begin, Dim end) {
    const Scratch<Keyed<Word>> items(length);
    for (Dim index = begin; index < end; ++index) {
      const SortedLine<T, Word> line{
          x.as<T>() + index / inner * x.strides[0] + index % inner * x.strides[2],
          x.strides[1],
          length,
          out.as<Dim>() + index / inner * k * inner + index % inner,
          inner,
          k};
      if (is_long) {
        sort_long_line(line, items.data());
        continue;
      }
      for (Dim i = 0; i < length; ++i) items.data()[i] = {line.key(i), static_cast<Word>(i)};
      line.finish(items.data(), 0, length);
    }
  };
  const Dim lines = x.shape[0] * inner;
  if (is_long && lines > 0) return sort_some(0, lines);
  parallel_blocks(lines, rows_per_task(length), sort_some);
}

}  // namespace

void top_k_by_sorting(const View& x, const View& out) {
  if (x.dtype == DType::i64) return sort_lines<Dim, std::uint64_t>(x, out);
  if (x.dtype == DType::f32 && x.shape[1] < Dim{1} << 32) {
    return sort_lines<float, std::uint32_t>(x, out);
  }
  with_floating_type(x.dtype, [&]<class T>(T) { sort_lines<T, std::uint64_t>(x, out); });
}

}  // namespace reel::detail::host
