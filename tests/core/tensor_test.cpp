#include <cmath>
#include <cstdint>
#include <sstream>

#include "support/checks.hpp"

namespace reel::test {
namespace {

TEST_CASE("a tensor is a handle that knows its layout") {
  const Tensor x = zeros({2, 3}, in_f64);
  const Tensor turned = transpose(x);
  CHECK(Tensor(x).is(x));
  CHECK_FALSE(detach(x).is(x));
  CHECK(turned.strides() == Shape{1, 3});
  CHECK((x.is_contiguous() && !turned.is_contiguous()));
  CHECK((turned.rank() == 2 && turned.numel() == 6 && turned.size(-1) == 2));
  CHECK((turned.dtype() == DType::f64 && turned.device() == cpu()));
  CHECK_REFUSED(x.size(2), "shape [2, 3] has no axis 2");
  CHECK_REFUSED(Tensor().shape(), "not defined");
}

TEST_CASE("reading back converts, but never from floating to integer") {
  CHECK(transpose(f32({1, 2, 3, 4}, {2, 2})).to_vector<double>() ==
        std::vector{1.0, 3.0, 2.0, 4.0});
  CHECK(i64({3}).item<float>() == 3);
  CHECK((f32({1}) > 0).item<Dim>() == 1);
  CHECK_REFUSED(f32({1.5}).item<Dim>(), "cast it first");
  CHECK_REFUSED(i64({2}).item<bool>(), "cast it first");
  CHECK_REFUSED(f32({1, 2}).item<float>(), "must have one element");
}

TEST_CASE("reshaping a view keeps the row-major order, whatever its strides") {
  const Tensor x = reshape(arange(0, 48), {2, 1, 4, 6});
  for (const Tensor& view : {permute(x, {2, 1, 0, 3}), transpose(x), flip(x, {2, 3}), flip(x, 0),
                             slice(x, 3, 0, 6, 2), slice(x, 2, 1, 3), expand(x, {2, 3, 4, 6})}) {
    for (const Shape& shape : {Shape{-1}, {2, -1}, {-1, 2}, {4, 1, -1}, {2, -1, 3}, {-1, 6, 1}}) {
      CAPTURE(view.shape(), view.strides(), shape);
      CHECK(reshape(view, shape).to_vector<Dim>() == view.to_vector<Dim>());
    }
  }
}

TEST_CASE("a shape is a short list whose indices may count from the end") {
  const Shape shape{2, 3, 4};
  CHECK(shape[-1] == 4);
  CHECK(join(shape.from(-1), shape.first(-1)) == Shape{4, 2, 3});
  CHECK(Shape{}.numel() == 1);
  CHECK_REFUSED(shape[3], "[2, 3, 4] has no entry 3");
  CHECK_REFUSED(Shape(std::vector<Dim>(13, 1)), "13 axes");
}

template <class T>
concept PrintsAsShape = requires(std::ostream& out, const T& value) {
  reel::to_string(value);
  reel::operator<<(out, value);
};

TEST_CASE("a number or a list of ids does not print as a shape") {
  CHECK(to_string(Shape{2, 3}) == "[2, 3]");
  STATIC_REQUIRE(PrintsAsShape<Shape>);
  STATIC_REQUIRE_FALSE(PrintsAsShape<Dim>);
  STATIC_REQUIRE_FALSE(PrintsAsShape<std::vector<Dim>>);
}

TEST_CASE("an unsigned number beyond i64 does not wrap around") {
  CHECK(minimum(f32({1}), SIZE_MAX).item<float>() == 1);
  CHECK_FALSE(Scalar(SIZE_MAX).fits(DType::i64));
  CHECK(Scalar(SIZE_MAX / 2).as<Dim>() == INT64_MAX);
}

TEST_CASE("a tensor prints its values in aligned rows, then its dtype and shape") {
  CHECK(to_string(Tensor()) == "undefined");
  CHECK(to_string(full({}, 1.0 / 3)) == "0.33333 f32[]");
  CHECK(to_string(zeros({2, 0})) == "[] f32[2, 0]");
  CHECK(to_string(f64({1e-9, -infinity, std::nan("")})) == "[1e-09, -inf, nan] f64[3]");
  CHECK(to_string(i64({0, 1}) == 1) == "[false, true] bool[2]");
  CHECK(to_string(i64({1, 2, 3, 4}, {2, 1, 2})) == "[[[1, 2]],\n\n [[3, 4]]] i64[2, 1, 2]");
  std::ostringstream out;
  out << transpose(f32({1, -2.5, 30, 4}, {2, 2}));
  CHECK(out.str() == "[[   1,   30],\n [-2.5,    4]] f32[2, 2]");
}

TEST_CASE("a long tensor prints only its ends") {
  CHECK(to_string(arange(0, 1000)) == "[0, 1, 2, ..., 997, 998, 999] i64[1000]");
  CHECK(to_string(expand(f32({7}), {65537, 65536})).size() < 250);
}

TEST_CASE("named tensors keep their order and match by pattern or alias") {
  const Tensor x = zeros({2});
  NamedTensors all{{"b.weight", x, {"head.weight"}}, {"a.bias", zeros({3})}};
  all.add_all({{"weight", zeros({4})}}, "a.");
  const auto names = [](const NamedTensors& tensors) {
    std::string text;
    for (const NamedTensor& entry : tensors) text += entry.name + " ";
    return text;
  };
  CHECK(names(all) == "b.weight a.bias a.weight ");
  CHECK(all.numel() == 9);
  CHECK(all.at("head.weight").is(x));
  CHECK(names(all.matching("*.weight")) == "b.weight a.weight ");
  CHECK(names(all.matching("h*d*t")) == "b.weight ");
  CHECK(all.matching("a.").empty());
  CHECK(all.matching("a.bias*s").empty());
  CHECK(names(all.without({{"other", x}})) == "a.bias a.weight ");
  CHECK_REFUSED(all.at("c"), "no tensor is named 'c'");
  CHECK_REFUSED(all.add_all({{"new", x}, {"head.weight", x}}), "'head.weight' is taken");
  CHECK(all.size() == 3);
}

}  // namespace
}  // namespace reel::test
