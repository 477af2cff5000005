#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <vector>

namespace reel {

/// A size, an index, an axis or a token id.
using Dim = std::int64_t;

/// The size of each axis: a short list held inline. Going past `max_rank` entries throws.
class Shape {
 public:
  static constexpr Dim max_rank = 12;

  Shape() = default;
  Shape(std::initializer_list<Dim> sizes) : Shape(sizes.begin(), sizes.end()) {}
  Shape(const std::vector<Dim>& sizes) : Shape(sizes.data(), sizes.data() + sizes.size()) {}
  template <class Integer>
  requires(std::is_integral_v<Integer> && !std::is_same_v<Integer, bool>) Shape(Integer size)
      : sizes_{static_cast<Dim>(size)}, rank_(1) {}

  Dim size() const { return rank_; }
  bool empty() const { return rank_ == 0; }

  /// A negative index counts from the end. Throws if there is no such entry.
  Dim operator[](Dim index) const { return sizes_[place(index)]; }
  Dim& operator[](Dim index) { return sizes_[place(index)]; }

  const Dim* begin() const { return sizes_.data(); }
  const Dim* end() const { return sizes_.data() + rank_; }

  void push_back(Dim size);
  /// The first `count` entries; a negative count leaves that many off the end.
  Shape first(Dim count) const;
  /// The entries from `index` on; a negative index counts from the end.
  Shape from(Dim index) const;
  /// The product of the entries. Throws if one is negative or the product overflows.
  Dim numel() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    bool equal = a.rank_ == b.rank_;
    for (Dim i = 0; equal && i < a.rank_; ++i) equal = a.begin()[i] == b.begin()[i];
    return equal;
  }

 private:
  Shape(const Dim* begin, const Dim* end);
  [[noreturn]] void refuse_index(Dim index) const;

  std::size_t place(Dim index) const {
    if (index < -rank_ || index >= rank_) refuse_index(index);
    return static_cast<std::size_t>(index < 0 ? index + rank_ : index);
  }

  std::array<Dim, max_rank> sizes_{};
  Dim rank_ = 0;
};

/// A list of axes, or one axis. Negative axes count from the end.
using Axes = Shape;

/// The entries of `a`, then those of `b`.
Shape join(const Shape& a, const Shape& b);

namespace detail {
std::string shape_text(const Shape& shape);
std::ostream& print_shape(std::ostream& out, const Shape& shape);
}  // namespace detail

/// As "[8, 128]". These take no number or vector, although those convert to a Shape.
std::string to_string(const std::same_as<Shape> auto& shape) { return detail::shape_text(shape); }
std::ostream& operator<<(std::ostream& out, const std::same_as<Shape> auto& shape) {
  return detail::print_shape(out, shape);
}

}  // namespace reel
