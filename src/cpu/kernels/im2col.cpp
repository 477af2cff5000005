#include <algorithm>

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {
namespace {

/// Along one axis, one tap lies inside the image at the places [begin, end).
struct TapRange {
  TapRange(const Window& window, Dim axis, Dim tap, Dim size)
      : stride(window.stride[axis]),
        shift(tap * window.dilation[axis] - window.before[axis]),
        begin(shift < 0 ? ceil_div(-shift, stride) : 0),
        end(std::min(window.places[axis], shift < size ? ceil_div(size - shift, stride) : 0)) {}

  Dim element(Dim place) const { return place * stride + shift; }

  Dim stride, shift, begin, end;
};

/// For one image, calls body(element, column, count) for each segment of the last axis: the
/// first of `count` image elements, a stride apart, and of as many consecutive column elements.
template <class Body>
void for_each_segment(const Shape& size, const Window& window, const Body& body) {
  const Dim height = size[1];
  const Dim width = size[2];
  const Dim rows = window.places[1];
  const Dim columns = window.places[2];
  const Dim places = window.places.numel();
  const Dim taps = window.kernel.numel();
  for (Dim tap = 0; tap < taps; ++tap) {
    const TapRange z(window, 0, tap / window.kernel[2] / window.kernel[1], size[0]);
    const TapRange y(window, 1, tap / window.kernel[2] % window.kernel[1], height);
    const TapRange x(window, 2, tap % window.kernel[2], width);
    if (x.begin >= x.end) continue;
    for (Dim i = z.begin; i < z.end; ++i) {
      for (Dim j = y.begin; j < y.end; ++j) {
        body((z.element(i) * height + y.element(j)) * width + x.element(x.begin),
             tap * places + (i * rows + j) * columns + x.begin, x.end - x.begin);
      }
    }
  }
}

/// Calls body(image, column, stride) for each image. The usual strides come as constants, which
/// lets the compiler vectorise.
template <class Body>
void for_each_image(const View& images, const Window& window, const View& columns,
                    const Body& body) {
  const Dim image_size = images.shape.from(1).numel();
  const Dim column_size = columns.shape.from(1).numel();
  with_floating_type(images.dtype, [&]<class T>(T) {
    parallel_blocks(images.shape[0], rows_per_task(column_size), [&](Dim begin, Dim end) {
      for (Dim i = begin; i < end; ++i) {
        T* image = images.as<T>() + i * image_size;
        T* column = columns.as<T>() + i * column_size;
        switch (window.stride[2]) {
          case 1: body(image, column, std::integral_constant<Dim, 1>{}); break;
          case 2: body(image, column, std::integral_constant<Dim, 2>{}); break;
          default: body(image, column, window.stride[2]);
        }
      }
    });
  });
}

}  // namespace

void im2col(const View& images, const Window& window, const View& columns) {
  const Shape size = images.shape.from(1);
  const Dim column_size = columns.shape.from(1).numel();
  for_each_image(images, window, columns, [&](auto* image, auto* column, auto stride) {
    std::fill_n(column, column_size, 0);
    for_each_segment(size, window, [=](Dim element, Dim place, Dim count) {
#pragma omp simd
      for (Dim i = 0; i < count; ++i) column[place + i] = image[element + i * stride];
    });
  });
}

void col2im(const View& columns, const Window& window, const View& images) {
  const Shape size = images.shape.from(1);
  for_each_image(images, window, columns, [&](auto* image, auto* column, auto stride) {
    std::fill_n(image, size.numel(), 0);
    for_each_segment(size, window, [=](Dim element, Dim place, Dim count) {
#pragma omp simd
      for (Dim i = 0; i < count; ++i) image[element + i * stride] += column[place + i];
    });
  });
}

}  // namespace reel::detail::host
