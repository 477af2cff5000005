#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/vector_elementwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math.hpp"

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
  }
}

/// The activation is x * gate(x).
template <class T, class F>
void gated(const View& x, const View& gradient, const View& out, F gate) {
  using V = Vec<T>;
  if (!gradient.present) return map<T>(x, out, [gate](V v) { return v * gate(v).value; });
  map<T>(x, gradient, out, [gate](V v, V g) {
    const Gate<V> at = gate(v);
    return g * hn::MulAdd(v, at.slope, at.value);
  });
}

/// GELU's approximate gate is (1 + tanh(u)) / 2, which is sigmoid(2u).
template <class V>
HWY_INLINE Gate<V> tanh_gate(V x) {
  using T = Lane<V>;
  constexpr double linear = 4 * inverse_root_two_pi;
  constexpr double cubic = 0.044715 * linear;
  // Far out the gate is flat, and the square must not reach infinity.
  const V square = hn::Min(x * x, splat<T>(1e4));
  const Gate<V> gate = sigmoid(x * hn::MulAdd(square, splat<T>(cubic), splat<T>(linear)));
  return {gate.value, gate.slope * hn::MulAdd(square, splat<T>(3 * cubic), splat<T>(linear))};
}

template <class V>
HWY_INLINE V where_positive(V x, V value) {
  return hn::IfThenZeroElse(x <= splat<Lane<V>>(0), value);
}

template <class T>
void activation_as(Nonlinearity f, const View& x, const View& gradient, const View& out) {
  using V = Vec<T>;
  switch (f) {
    case Nonlinearity::relu:
      return map<T>(x, gradient.present ? gradient : x, out,
                    [](V v, V passed) { return where_positive(v, passed); });
    case Nonlinearity::relu_squared:
      if (!gradient.present) return map<T>(x, out, [](V v) { return where_positive(v, v * v); });
      return map<T>(x, gradient, out, [](V v, V g) { return where_positive(v, (v + v) * g); });
    case Nonlinearity::gelu: return gated<T>(x, gradient, out, [](V v) { return normal_cdf(v); });
    case Nonlinearity::gelu_tanh:
      return gated<T>(x, gradient, out, [](V v) { return tanh_gate(v); });
    case Nonlinearity::silu: return gated<T>(x, gradient, out, [](V v) { return sigmoid(v); });
    case Nonlinearity::softplus:
      if (gradient.present) {
        return map<T>(x, gradient, out, [](V v, V g) { return g * sigmoid(v).value; });
      }
      return map_scalars<T>(
          x, out, [](T v) { return std::max<T>(v, 0) + std::log1p(std::exp(-std::abs(v))); });
  }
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
