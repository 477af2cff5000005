#include "reel/shape.hpp"

#include <algorithm>
#include <ostream>

#include "core/require.hpp"

namespace reel {

using detail::refuse;
using detail::require;

Shape::Shape(const Dim* begin, const Dim* end) : rank_(end - begin) {
  require(rank_ <= max_rank, "{} axes are more than the {} that a tensor can have", rank_,
          max_rank);
  std::copy(begin, end, sizes_.begin());
}

void Shape::refuse_index(Dim index) const { refuse("{} has no entry {}", *this, index); }

void Shape::push_back(Dim size) {
  require(rank_ < max_rank, "a tensor can have at most {} axes", max_rank);
  sizes_[static_cast<std::size_t>(rank_++)] = size;
}

Shape Shape::first(Dim count) const {
  if (count < -rank_ || count > rank_) refuse_index(count);
  return {begin(), (count < 0 ? end() : begin()) + count};
}

Shape Shape::from(Dim index) const { return {begin() + first(index).size(), end()}; }

Dim Shape::numel() const {
  // Zeros are left out of the product, so that the strides of an empty tensor fit too.
  Dim product = 1;
  bool has_zero = false;
  for (const Dim size : *this) {
    require(size >= 0, "shape {} has a negative size", *this);
    has_zero = has_zero || size == 0;
    require(!__builtin_mul_overflow(product, std::max<Dim>(size, 1), &product),
            "shape {} has more elements than 64 bits can count", *this);
  }
  return has_zero ? 0 : product;
}

Shape join(const Shape& a, const Shape& b) {
  Shape joined = a;
  for (const Dim size : b) joined.push_back(size);
  return joined;
}

std::string detail::shape_text(const Shape& shape) {
  std::string text;
  for (const Dim size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::ostream& detail::print_shape(std::ostream& out, const Shape& shape) {
  return out << shape_text(shape);
}

}  // namespace reel
