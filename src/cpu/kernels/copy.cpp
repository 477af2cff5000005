#include <algorithm>
#include <cmath>
#include <limits>

#include "core/codecs.hpp"
#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"

// These kernels copy and cast. A storage dtype is cast through its codec, a block at a time.
namespace reel::detail::host {
namespace {

template <class Out, class In>
Out convert(In x) {
  if constexpr (std::is_same_v<Out, Dim> && std::is_floating_point_v<In>) {
    if (std::isnan(x)) return 0;
    if (x >= In{0x1p63}) return std::numeric_limits<Dim>::max();
    return x <= In{-0x1p63} ? std::numeric_limits<Dim>::min() : static_cast<Dim>(x);
  } else {
    return static_cast<Out>(x);
  }
}

/// The elements are evenly spaced, and the stride is in elements.
struct Strided {
  std::byte* data;
  Dim stride;
};

using CopyLoop = void (*)(Strided from, Dim count, Strided to);

template <class In, class Out>
void copy_loop(Strided from, Dim count, Strided to) {
  const auto* in = reinterpret_cast<const In*>(from.data);
  auto* out = reinterpret_cast<Out*>(to.data);
  if (from.stride == 1 && to.stride == 1) {
    for (Dim i = 0; i < count; ++i) out[i] = convert<Out>(in[i]);
  } else {
    for (Dim i = 0; i < count; ++i) out[i * to.stride] = convert<Out>(in[i * from.stride]);
  }
}

/// The dtypes are equal, or both are ones that ops compute in.
CopyLoop copy_loop_for(DType from, DType to) {
  CopyLoop loop = nullptr;
  if (from == to) {
    with_stored_type(from, [&]<class T>(T) { loop = copy_loop<T, T>; });
  } else {
    with_element_type(from, [&]<class In>(In) {
      with_element_type(to, [&]<class Out>(Out) { loop = copy_loop<In, Out>; });
    });
  }
  return loop;
}

/// A CodedCast gathers, decodes, converts, encodes and scatters, leaving out the steps that would
/// do nothing.
class CodedCast {
 public:
  CodedCast(DType from, DType to)
      : from_(traits_of(from)),
        to_(traits_of(to)),
        gather_(copy_loop_for(from, from)),
        convert_(copy_loop_for(from_.computed_in, to_.computed_in)),
        scatter_(copy_loop_for(to, to)) {}

  void operator()(const Run& run) const {
    for (Dim done = 0; done < run.count; done += block) {
      cast_block({run.data[0] + done * run.stride[0] * from_.bytes, run.stride[0]},
                 std::min(block, run.count - done),
                 {run.data[1] + done * run.stride[1] * to_.bytes, run.stride[1]});
    }
  }

 private:
  static constexpr Dim block = 256;

  void cast_block(Strided from, Dim count, Strided to) const {
    alignas(64) std::array<std::array<std::byte, block * sizeof(Dim)>, 2> buffers;
    const Strided first{buffers[0].data(), 1};
    const Strided second{buffers[1].data(), 1};
    const bool converts = from_.computed_in != to_.computed_in;
    if (from_.codec != nullptr) {
      if (from.stride != 1) gather_(from, count, second);
      const std::byte* stored = from.stride == 1 ? from.data : second.data;
      if (!converts && to_.codec == nullptr && to.stride == 1) {
        return from_.codec->decode(stored, count, to.data);
      }
      from_.codec->decode(stored, count, first.data);
      from = first;
    }
    if (to_.codec == nullptr) return convert_(from, count, to);
    if (converts || from.stride != 1) {
      convert_(from, count, second);
      from = second;
    }
    if (to.stride == 1) return to_.codec->encode(from.data, count, to.data);
    const Strided spare = from.data == first.data ? second : first;
    to_.codec->encode(from.data, count, spare.data);
    scatter_(spare, count, to);
  }

  const DTypeTraits& from_;
  const DTypeTraits& to_;
  CopyLoop gather_;
  CopyLoop convert_;
  CopyLoop scatter_;
};

}  // namespace

void copy(const View& x, const View& out) {
  if (is_quantized(x.dtype) || is_quantized(out.dtype)) return copy_blocks(x, out);
  if (x.dtype != out.dtype && (is_storage_only(x.dtype) || is_storage_only(out.dtype))) {
    return for_each_run({&x, &out}, CodedCast(x.dtype, out.dtype));
  }
  for_each_run({&x, &out}, [loop = copy_loop_for(x.dtype, out.dtype)](const Run& run) {
    loop({run.data[0], run.stride[0]}, run.count, {run.data[1], run.stride[1]});
  });
}

}  // namespace reel::detail::host
