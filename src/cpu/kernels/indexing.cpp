#include <algorithm>
#include <bit>
#include <cstdint>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {
namespace {

/// Returns x in the indices' shape, standing still along `axis`: an index then says how far to
/// move.
View at_index_zero(View x, Dim axis, const View& indices) {
  x.shape = indices.shape;
  x.strides[axis] = 0;
  return x;
}

View part_of(View x, Dim axis, Dim begin, Dim end) {
  x.data += begin * x.strides[axis] * size_of(x.dtype);
  x.shape[axis] = end - begin;
  return x;
}

/// An IndexShare is the indices whose low bits are `bits`.
struct IndexShare {
  Dim mask, bits;

  bool has(Dim index) const { return (index & mask) == bits; }
};

template <class T>
void scatter_run(const Run& run, Dim axis_stride, IndexShare share) {
  const auto [data, stride, count] = run;
  const Dim* index = run.first<Dim>(0);
  T* to = run.first<T>(1);
  const T* from = run.first<T>(2);
  if (stride[0] == 0) {
    if (!share.has(*index)) return;
    to += *index * axis_stride;
    for (Dim i = 0; i < count; ++i) to[i * stride[1]] += from[i * stride[2]];
    return;
  }
  for (Dim i = 0; i < count; ++i) {
    const Dim place = index[i * stride[0]];
    if (share.has(place)) to[i * stride[1] + place * axis_stride] += from[i * stride[2]];
  }
}

}  // namespace

std::optional<Dim> first_outside(const View& indices, Dim limit, std::optional<Dim> ignored) {
  std::optional<Dim> found;
  // This is a single task, so that the runs come in order.
  parallel_for(1, [&](Dim) {
    for_each_run({&indices}, [&](const Run& run) {
      for (Dim i = 0; i < run.count && !found; ++i) {
        const Dim index = run.first<Dim>(0)[i * run.stride[0]];
        if ((index < 0 || index >= limit) && index != ignored) found = index;
      }
    });
  });
  return found;
}

void gather(const View& x, Dim axis, const View& indices, const View& out) {
  const View origin = at_index_zero(x, axis, indices);
  with_stored_type(x.dtype, [&]<class T>(T) {
    for_each_run({&indices, &origin, &out}, [axis_stride = x.strides[axis]](const Run& run) {
      const auto [data, stride, count] = run;
      const Dim* index = run.first<Dim>(0);
      const T* from = run.first<T>(1);
      T* to = run.first<T>(2);
      if (stride[0] == 0 && stride[1] == 1 && stride[2] == 1) {
        return void(std::copy_n(from + *index * axis_stride, count, to));
      }
      for (Dim i = 0; i < count; ++i) {
        to[i * stride[2]] = from[i * stride[1] + index[i * stride[0]] * axis_stride];
      }
    });
  });
}

void scatter_add(const View& source, Dim axis, const View& indices, const View& out) {
  const Dim elements = source.shape.numel();
  if (elements == 0) return;
  const View origin = at_index_zero(out, axis, indices);
  // Tasks split another axis than the indexed one, so that no two add to one element.
  Dim split = 0;
  while (split < source.shape.size() - 1 && (split == axis || source.shape[split] == 1)) ++split;
  const Dim size = source.shape[split];
  // Along the last axis, a task's runs are as long as the threads allow, which memory rewards.
  const Dim least = split < source.shape.size() - 1
                        ? 1
                        : std::clamp<Dim>(size / available_threads() / 64 * 64, 64, 1024);
  const Dim block = split == axis ? size : round_up(rows_per_task(elements / size), least);
  const Dim blocks = ceil_div(size, block);
  // Where that leaves threads idle, as a narrow table does, each takes a share of the indices too.
  const Dim wanted = std::min(available_threads(), ceil_div(elements, grain));
  const auto shares = static_cast<Dim>(std::bit_ceil<std::uint64_t>(ceil_div(wanted, blocks)));
  parallel_for(blocks * shares, [&](Dim task) {
    const Dim begin = task / shares * block;
    const Dim end = std::min(size, begin + block);
    const IndexShare share{shares - 1, task % shares};
    const View places = part_of(indices, split, begin, end);
    const View to = part_of(origin, split, begin, end);
    const View from = part_of(source, split, begin, end);
    for_each_run({&places, &to, &from}, [&](const Run& run) {
      if (out.dtype == DType::i64) return scatter_run<std::uint64_t>(run, out.strides[axis], share);
      with_floating_type(out.dtype,
                         [&]<class T>(T) { scatter_run<T>(run, out.strides[axis], share); });
    });
  });
}

}  // namespace reel::detail::host
