#include <cmath>

#include "core/tensor_impl.hpp"
#include "support/checks.hpp"

namespace reel::test {
namespace {

static_assert(size_of(DType::bf16) == 2 && is_floating(DType::f16) && !is_floating(DType::i32));

double rounded_to(DType dtype, double value) { return cast(f64({value}), dtype).item<double>(); }

TEST_CASE("a number that names no dtype is refused, not read as another") {
  const auto unknown = static_cast<DType>(detail::dtype_table.size());
  CHECK_REFUSED(size_of(unknown), "there is no dtype with the number");
  CHECK_REFUSED(zeros({2}, {unknown}), "there is no dtype with the number");
  CHECK_REFUSED(cast(ones({2}), unknown), "there is no dtype with the number");
}

TEST_CASE(
    "every dtype of single elements is cast to every other, filled, joined and indexed, under any "
    "strides") {
  const Tensor flags = randint(Key(1), {3, 300}, 0, 2);
  for (const detail::DTypeTraits& from : detail::dtype_table) {
    const DType dtype = from.dtype;
    if (is_quantized(dtype)) continue;
    CAPTURE(dtype);
    const Tensor x = cast(flags, dtype);
    for (const detail::DTypeTraits& to : detail::dtype_table) {
      if (is_quantized(to.dtype)) continue;
      CAPTURE(to.dtype);
      CHECK(same_bits(cast(cast(x, to.dtype), DType::i64), flags));
      CHECK(same_bits(cast(cast(flip(x, 1), to.dtype), DType::i64), flip(flags, 1)));
      const Tensor gaps = slice(zeros({3, 600}, {to.dtype}), 1, 0, 600, 2);
      detail::backend(x).copy(detail::view(x), detail::view(gaps));
      CHECK(same_bits(cast(gaps, DType::i64), flags));
    }
    const Tensor joined = concat({x, ones({1, 300}, {dtype})}, 0);
    CHECK(same_bits(cast(index_select(joined, 0, i64({3, 1})), DType::i64),
                    stack({ones({300}, {DType::i64}), select(flags, 0, 1)}, 0)));
  }
}

TEST_CASE("ops that compute refuse each storage dtype by name") {
  for (const detail::DTypeTraits& row : detail::dtype_table) {
    if (!is_storage_only(row.dtype)) continue;
    const Tensor x = ones({2 * row.block, 2 * row.block}, {row.dtype});
    CHECK_REFUSED(x + x, row.name);
    CHECK_REFUSED(x < x, row.name);
    CHECK_REFUSED(exp(x), row.name);
    CHECK_REFUSED(sum(x), row.name);
    CHECK_REFUSED(argmax(x), row.name);
    CHECK_REFUSED(matmul(x, x), row.name);
    CHECK_REFUSED(unfreeze(variable(x)), row.name);
  }
}

TEST_CASE("narrow floats round to the nearest, and on a tie to the even one") {
  struct Format {
    DType dtype;
    int fraction_bits;
    double least;
    double most;
    double beyond;
  };
  const Format format = GENERATE(Format{DType::f16, 10, 0x1p-24, 65504, infinity},
                                 Format{DType::f8_e5m2, 2, 0x1p-16, 57344, infinity},
                                 Format{DType::f8_e4m3, 3, 0x1p-9, 448, 448});
  // Each value of the format in turn, and the points half-way to the next and just beside that.
  std::vector<double> inputs;
  std::vector<double> expected;
  bool is_even = true;
  for (double value = 0; value < format.most; is_even = !is_even) {
    const double gap =
        value == 0
            ? format.least
            : std::max(format.least, std::ldexp(1, std::ilogb(value) - format.fraction_bits));
    inputs.insert(inputs.end(), {value, value + 0.499 * gap, value + gap / 2, value + 0.501 * gap});
    expected.insert(expected.end(), {value, value, is_even ? value : value + gap, value + gap});
    value += gap;
  }
  for (const double sign : {1, -1}) {
    CHECK(
        same_bits(cast(cast(sign * f64(inputs), format.dtype), DType::f64), sign * f64(expected)));
  }
  CHECK(rounded_to(format.dtype, 1e-40) == 0);
  CHECK(rounded_to(format.dtype, 2 * format.most) == format.beyond);
  CHECK(rounded_to(format.dtype, -infinity) == -format.beyond);
  CHECK(std::isnan(rounded_to(format.dtype, std::nan(""))));
}

TEST_CASE("narrow integers truncate and saturate in a cast, and refuse a number out of range") {
  const Tensor values = f64({-1e30, -129, -2.7, 255.9, 70000, 1e30});
  CHECK(cast(values, DType::i8).to_vector<Dim>() ==
        std::vector<Dim>{-128, -128, -2, 127, 127, 127});
  CHECK(cast(values, DType::u16).to_vector<Dim>() == std::vector<Dim>{0, 0, 0, 255, 65535, 65535});
  CHECK(to_string(full({1}, 4294967295U, {DType::u32})) == "[4294967295] u32[1]");
  CHECK_REFUSED(full({1}, 256, {DType::u8}), "u8 cannot hold the number 256");
  CHECK_REFUSED(full({1}, -1, {DType::u64}), "u64 cannot hold the number -1");
}

TEST_CASE("a layer takes a weight of any floating storage dtype, and gives its input a gradient") {
  const DType dtype = GENERATE(DType::f16, DType::f8_e4m3);
  const Tensor narrow = cast(normal(Key(1), {20, 8}), dtype);
  const Tensor wide = cast(narrow, DType::f32);
  const Tensor x = variable(normal(Key(2), {5, 8}));
  const auto gradient = [&](const Tensor& w) { return backward(sum(sin(linear(x, w))), {x})[x]; };
  CHECK_CLOSE(gradient(narrow), gradient(wide), 1e-5);
  CHECK(same_bits(embedding(i64({3}), narrow), embedding(i64({3}), wide)));
  CHECK(same_bits(rms_norm(x, select(narrow, 0, 1)), rms_norm(x, select(wide, 0, 1))));
  CHECK_REFUSED(linear(x, cast(wide, DType::i8)), "must be i8 to match");
}

}  // namespace
}  // namespace reel::test
