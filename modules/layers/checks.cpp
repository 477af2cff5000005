#include "layers/checks.hpp"

#include <algorithm>
#include <numeric>

namespace reel::nn::detail {

void check_optional(const char* name, const Tensor& x, DType dtype,
                    std::initializer_list<Shape> shapes) {
  if (!x.defined() ||
      (x.dtype() == dtype && std::find(shapes.begin(), shapes.end(), x.shape()) != shapes.end())) {
    return;
  }
  std::string choices;
  for (const Shape& shape : shapes) choices += (choices.empty() ? "" : " or ") + to_string(shape);
  refuse("{} must be {} {}, not {} {}", name, dtype, choices, x.dtype(), x.shape());
}

std::vector<Dim> lengths_between(const Tensor& boundaries, Dim tokens) {
  require(boundaries.dtype() == DType::i64 && boundaries.rank() == 1 && boundaries.size(0) > 1,
          "boundaries must be i64 [sequences + 1], not {} {}", boundaries.dtype(),
          boundaries.shape());
  std::vector<Dim> lengths = boundaries.to_vector<Dim>();
  require(lengths.front() == 0 && lengths.back() == tokens && std::ranges::is_sorted(lengths),
          "boundaries must rise from 0 to the {} tokens of a row", tokens);
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  lengths.erase(lengths.begin());
  return lengths;
}

}  // namespace reel::nn::detail
