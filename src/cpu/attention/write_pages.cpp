#include "core/codecs.hpp"
#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {

void write_pages(const View& x, const View& slots, const View& pages) {
  const Dim heads = x.shape[0];
  const Dim width = x.shape[2];
  const Dim length = pages.shape[2];
  const Dim step = pages.strides[3];
  const Codec* codec = traits_of(pages.dtype).codec;
  // A page of transposed keys has a line for each channel, so a write touches many.
  const Dim per_task = rows_per_task(heads * width * (step == 1 ? 1 : 4));
  with_stored_type(pages.dtype, [&]<class T>(T) {
    parallel_blocks(x.shape[1], per_task, [&](Dim begin, Dim end) {
      const Scratch<std::byte> narrow(codec != nullptr ? size_of(pages.dtype, width) : 0);
      for (Dim token = begin; token < end; ++token) {
        const Dim slot = slots.as<Dim>()[token];
        T* first =
            pages.as<T>() + slot / length * pages.strides[0] + slot % length * pages.strides[2];
        for (Dim head = 0; head < heads; ++head) {
          const std::byte* row =
              x.data + size_of(x.dtype, head * x.strides[0] + token * x.strides[1]);
          if (codec != nullptr) codec->encode(row, width, narrow.data());
          const T* from = reinterpret_cast<const T*>(codec != nullptr ? narrow.data() : row);
          T* to = first + head * pages.strides[1];
          for (Dim i = 0; i < width; ++i) to[i * step] = from[i];
        }
      }
    });
  });
}

}  // namespace reel::detail::host
