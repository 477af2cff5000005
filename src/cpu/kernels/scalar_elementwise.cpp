#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>

#include "core/codecs.hpp"
#include "core/layout.hpp"
#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/kernels/strided_loop.hpp"

// These loops are limited by memory, or seldom hot, and so need no vector code of their own.
namespace reel::detail::host {
namespace {

template <class In, class Out, class F>
void map(const View& x, const View& out, F f) {
  for_each_run({&x, &out}, [f](const Run& run) {
    const auto [data, stride, count] = run;
    const In* from = run.first<In>(0);
    Out* to = run.first<Out>(1);
    for (Dim i = 0; i < count; ++i) to[i * stride[1]] = f(from[i * stride[0]]);
  });
}

template <class In, class Out, class F>
void map(const View& a, const View& b, const View& out, F f) {
  for_each_run({&a, &b, &out}, [f](const Run& run) {
    const auto [data, stride, count] = run;
    const In* left = run.first<In>(0);
    const In* right = run.first<In>(1);
    Out* to = run.first<Out>(2);
    if (stride[0] == 1 && stride[1] == 0 && stride[2] == 1 && count > 0) {
      return void(
          std::transform(left, left + count, to, [f, y = *right](In x) { return f(x, y); }));
    }
    for (Dim i = 0; i < count; ++i)
      to[i * stride[2]] = f(left[i * stride[0]], right[i * stride[1]]);
  });
}

}  // namespace

void fill(Scalar value, const View& out) {
  if (is_quantized(out.dtype)) {
    auto element = value.as<float>();
    return copy_blocks({reinterpret_cast<std::byte*>(&element), DType::f32, out.shape,
                        filled(out.shape.size(), 0), true},
                       out);
  }
  alignas(Dim) std::array<std::byte, sizeof(Dim)> stored{};
  with_element_type(compute_dtype(out.dtype), [&]<class Wide>(Wide) {
    const Wide wide = value.as<Wide>();
    const Codec* codec = traits_of(out.dtype).codec;
    if (codec == nullptr) return void(std::memcpy(stored.data(), &wide, sizeof wide));
    codec->encode(reinterpret_cast<const std::byte*>(&wide), 1, stored.data());
  });
  with_stored_type(out.dtype, [&]<class T>(T element) {
    std::memcpy(&element, stored.data(), sizeof element);
    for_each_run({&out}, [element](const Run& run) {
      T* to = run.first<T>(0);
      if (run.stride[0] == 1) return void(std::fill_n(to, run.count, element));
      for (Dim i = 0; i < run.count; ++i) to[i * run.stride[0]] = element;
    });
  });
}

void compare(Compare op, const View& a, const View& b, const View& out) {
  with_element_type(a.dtype, [&]<class T>(T) {
    switch (op) {
      case Compare::equal: return map<T, bool>(a, b, out, std::equal_to{});
      case Compare::not_equal: return map<T, bool>(a, b, out, std::not_equal_to{});
      case Compare::less: return map<T, bool>(a, b, out, std::less{});
      case Compare::less_equal: return map<T, bool>(a, b, out, std::less_equal{});
    }
  });
}

void select(const View& condition, const View& a, const View& b, const View& out) {
  with_stored_type(out.dtype, [&]<class T>(T) {
    for_each_run({&condition, &a, &b, &out}, [](const Run& run) {
      const auto [data, stride, count] = run;
      // The condition indexes the two sides, since a branch on a random mask is mispredicted half
      // the time.
      const std::array<const T*, 2> sides{run.first<T>(2), run.first<T>(1)};
      const std::array<Dim, 2> steps{stride[2], stride[1]};
      const bool* chosen = run.first<bool>(0);
      T* to = run.first<T>(3);
      if (stride[0] == 0 && stride[3] == 1 && steps[*chosen] == 1) {
        // This mask chooses whole rows, as that of padding does.
        return void(std::memmove(to, sides[*chosen], count * sizeof(T)));
      }
      for (Dim i = 0; i < count; ++i) {
        const auto side = static_cast<std::size_t>(chosen[i * stride[0]]);
        to[i * stride[3]] = sides[side][i * steps[side]];
      }
    });
  });
}

// Integer arithmetic is done unsigned, so that overflow wraps round instead of being undefined.
using Wrapping = std::uint64_t;

namespace {

/// Python's divmod. The ops have refused a divisor of 0.
std::array<Dim, 2> integer_divmod(Dim x, Dim y) {
  // The division would trap on the lowest number.
  if (y == -1) return {static_cast<Dim>(-Wrapping(x)), 0};
  const Dim rest = x % y;
  const Dim is_above = static_cast<Dim>(rest != 0) & static_cast<Dim>((rest ^ y) < 0);
  return {x / y - is_above, rest + y * is_above};
}

/// Writes that part of `integer_divmod`.
template <std::size_t Part>
void divide_integers(const View& a, const View& b, const View& out) {
  for_each_run({&a, &b, &out}, [](const Run& run) {
    const auto [data, stride, count] = run;
    const Dim* left = run.first<Dim>(0);
    const Dim* right = run.first<Dim>(1);
    Dim* to = run.first<Dim>(2);
    // One positive divisor becomes a product with its reciprocal, which is off by at most 1.
    const Dim y = *right;
    const std::uint64_t quick = stride[1] == 0 && y > 0 ? std::uint64_t{1} << 48 : 0;
    const double reciprocal = 1 / static_cast<double>(y);
    for (Dim i = 0; i < count; ++i) {
      const Dim x = left[i * stride[0]];
      if (static_cast<Wrapping>(x) + quick / 2 >= quick) {
        to[i * stride[2]] = integer_divmod(x, right[i * stride[1]])[Part];
        continue;
      }
      const auto guess = static_cast<Dim>(static_cast<double>(x) * reciprocal);
      const Dim rest = x - guess * y;
      const Dim error = static_cast<Dim>(rest >= y) - static_cast<Dim>(rest < 0);
      to[i * stride[2]] = Part == 0 ? guess + error : rest - error * y;
    }
  });
}

}  // namespace

void integer_unary(Unary op, const View& x, const View& out) {
  if (op == Unary::sign)
    return map<Dim, Dim>(x, out, [](Dim v) { return std::clamp<Dim>(v, -1, 1); });
  map<Dim, Wrapping>(x, out, [](Dim v) { return v < 0 ? -Wrapping(v) : Wrapping(v); });
}

void integer_binary(Binary op, const View& a, const View& b, const View& out) {
  if (op == Binary::add) return map<Wrapping, Wrapping>(a, b, out, std::plus{});
  if (op == Binary::subtract) return map<Wrapping, Wrapping>(a, b, out, std::minus{});
  if (op == Binary::multiply) return map<Wrapping, Wrapping>(a, b, out, std::multiplies{});
  if (op == Binary::floor_divide) return divide_integers<0>(a, b, out);
  if (op == Binary::remainder) return divide_integers<1>(a, b, out);
  const auto choose = [op](auto x, auto y) { return (x < y) == (op == Binary::maximum) ? y : x; };
  if (a.dtype == DType::boolean) return map<bool, bool>(a, b, out, choose);
  map<Dim, Dim>(a, b, out, choose);
}

}  // namespace reel::detail::host
