#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/vector_elementwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/activations.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// An ArrayMap sets out[i] = f(a[i], b[i]) over plain arrays.
template <class T>
using ArrayMap = FunctionRef<void(const T* a, const T* b, T* out, Dim count)>;

/// Runs an ArrayMap on views with any strides, by way of small buffers where it must.
template <class T>
HWY_NOINLINE void map_views(const View& a, const View& b, const View& out, ArrayMap<T> f) {
  for_each_run({&a, &b, &out}, [f](const Run& run) {
    const auto& stride = run.stride;
    if (stride[0] == 1 && stride[1] == 1 && stride[2] == 1) {
      return f(run.first<T>(0), run.first<T>(1), run.first<T>(2), run.count);
    }
    constexpr Dim block = 512;
    alignas(64) std::array<std::array<T, block>, 3> buffers;
    for (Dim begin = 0; begin < run.count; begin += block) {
      const Dim count = std::min(block, run.count - begin);
      const auto input = [&](std::size_t view) -> const T* {
        const T* from = run.first<T>(view) + begin * stride[view];
        T* buffer = buffers[view].data();
        if (stride[view] == 1) return from;
        if (stride[view] != 0) {
          for (Dim i = 0; i < count; ++i) buffer[i] = from[i * stride[view]];
        } else if (begin == 0) {
          std::fill_n(buffer, count, *from);
        }
        return buffer;
      };
      T* to = run.first<T>(2) + begin * stride[2];
      f(input(0), input(1), stride[2] == 1 ? to : buffers[2].data(), count);
      for (Dim i = 0; stride[2] != 1 && i < count; ++i) to[i * stride[2]] = buffers[2][i];
    }
  });
}

template <class T, class F>
void map(const View& a, const View& b, const View& out, F f) {
  map_views<T>(a, b, out, [f](const T* left, const T* right, T* to, Dim count) {
    for_each_vector<T>(0, count, [=](auto at) {
      at.stream(left, right, to);
      at.store(f(at.load(left), at.load(right)), to);
    });
  });
}

template <class T, class F>
void map(const View& x, const View& out, F f) {
  map<T>(x, x, out, [f](Vec<T> v, Vec<T>) { return f(v); });
}

template <class T, class F>
void map_scalars(const View& x, const View& out, F f) {
  map_views<T>(x, x, out, [f](const T* from, const T*, T* to, Dim count) {
    for (Dim i = 0; i < count; ++i) to[i] = static_cast<T>(f(from[i]));
  });
}

template <class T>
void unary_as(Unary op, const View& x, double parameter, const View& out) {
  using V = Vec<T>;
  switch (op) {
    case Unary::abs: return map<T>(x, out, [](V v) { return hn::Abs(v); });
    case Unary::sign:
      return map<T>(x, out, [](V v) {
        return hn::IfThenElse(hn::Abs(v) > splat<T>(0), hn::CopySign(splat<T>(1), v), hn::Abs(v));
      });
    case Unary::exp: return map<T>(x, out, [](V v) { return exp(v); });
    case Unary::tanh: return map<T>(x, out, [](V v) { return tanh(v); });
    case Unary::sigmoid: return map<T>(x, out, [](V v) { return sigmoid(v).value; });
    case Unary::sqrt: return map<T>(x, out, [](V v) { return hn::Sqrt(v); });
    case Unary::rsqrt: return map<T>(x, out, [](V v) { return splat<T>(1) / hn::Sqrt(v); });
    case Unary::log: return map_scalars<T>(x, out, [](T v) { return std::log(v); });
    case Unary::log1p: return map_scalars<T>(x, out, [](T v) { return std::log1p(v); });
    case Unary::sin: return map_scalars<T>(x, out, [](T v) { return std::sin(v); });
    case Unary::cos: return map_scalars<T>(x, out, [](T v) { return std::cos(v); });
    case Unary::erf: return map_scalars<T>(x, out, [](T v) { return std::erf(v); });
    case Unary::pow:
      return map_scalars<T>(x, out, [parameter](T v) { return std::pow(double{v}, parameter); });
  }
}

/// Python's divmod: the quotient is rounded down, and the rest has the divisor's sign.
template <class T>
HWY_INLINE std::array<T, 2> divmod(T x, T y) {
  if constexpr (std::is_same_v<T, float>) {
    // In f64 a quotient this small is rounded down correctly, and its product is exact.
    const double quotient = std::floor(double{x} / y);
    if (std::abs(quotient) < 0x1p24 && std::isfinite(y)) {
      return {static_cast<T>(quotient), static_cast<T>(x - quotient * y)};
    }
  }
  const T rest = std::fmod(x, y);
  if (y == 0) return {x / y, rest};
  const T quotient = std::round((x - rest) / y);
  if (rest != 0 && (rest < 0) != (y < 0)) return {quotient - 1, rest + y};
  return {quotient, rest};
}

template <class T>
void binary_as(Binary op, const View& a, const View& b, const View& out) {
  using V = Vec<T>;
  switch (op) {
    case Binary::add: return map<T>(a, b, out, [](V x, V y) { return x + y; });
    case Binary::subtract: return map<T>(a, b, out, [](V x, V y) { return x - y; });
    case Binary::multiply: return map<T>(a, b, out, [](V x, V y) { return x * y; });
    case Binary::divide: return map<T>(a, b, out, [](V x, V y) { return x / y; });
    case Binary::maximum:
      return map<T>(a, b, out,
                    [](V x, V y) { return hn::IfThenElse(hn::Or(x > y, hn::IsNaN(x)), x, y); });
    case Binary::minimum:
      return map<T>(a, b, out,
                    [](V x, V y) { return hn::IfThenElse(hn::Or(x < y, hn::IsNaN(x)), x, y); });
    case Binary::floor_divide:
    case Binary::remainder:
      return map_views<T>(a, b, out, [op](const T* left, const T* right, T* to, Dim count) {
        for (Dim i = 0; i < count; ++i) to[i] = divmod(left[i], right[i])[op == Binary::remainder];
      });
  }
}

template <class T>
void activation_as(Nonlinearity f, const View& x, const View& gradient, const View& out) {
  using V = Vec<T>;
  with_nonlinearity(f, [&]<Nonlinearity F>() {
    if (!gradient.present) return map<T>(x, out, [](V v) { return activated<F>(v, v).value; });
    map<T>(x, gradient, out, [](V v, V g) { return activated<F>(v, g).gradient; });
  });
}

void floating_unary(Unary op, const View& x, double parameter, const View& out) {
  with_floating_type(x.dtype, [&]<class T>(T) { unary_as<T>(op, x, parameter, out); });
}

void floating_binary(Binary op, const View& a, const View& b, const View& out) {
  with_floating_type(a.dtype, [&]<class T>(T) { binary_as<T>(op, a, b, out); });
}

void activation(Nonlinearity f, const View& x, const View& gradient, const View& out) {
  with_floating_type(x.dtype, [&]<class T>(T) { activation_as<T>(f, x, gradient, out); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(floating_unary);
HWY_EXPORT(floating_binary);
HWY_EXPORT(activation);

void floating_unary(Unary op, const View& x, double parameter, const View& out) {
  HWY_DYNAMIC_DISPATCH(floating_unary)(op, x, parameter, out);
}
void floating_binary(Binary op, const View& a, const View& b, const View& out) {
  HWY_DYNAMIC_DISPATCH(floating_binary)(op, a, b, out);
}
void activation(Nonlinearity f, const View& x, const View& gradient, const View& out) {
  HWY_DYNAMIC_DISPATCH(activation)(f, x, gradient, out);
}

}  // namespace reel::detail::host
#endif
