#include "reel/tensor.hpp"

#include "core/layout.hpp"
#include "core/require.hpp"
#include "core/tensor_impl.hpp"

#if __FINITE_MATH_ONLY__
#error "reel checks for NaN and infinity, so compile it without -ffast-math and -ffinite-math-only"
#endif

namespace reel {

using namespace detail;

const Shape& Tensor::shape() const { return impl(*this).shape; }
const Shape& Tensor::strides() const { return impl(*this).strides; }
DType Tensor::dtype() const { return impl(*this).dtype; }
Device Tensor::device() const { return Access::device(backend(*this)); }
bool Tensor::is_contiguous() const { return detail::is_contiguous(shape(), strides()); }
bool Tensor::requires_grad() const { return impl_ && impl_->edge.node && !impl_->frozen; }

Dim Tensor::size(Dim axis, Where where) const {
  const Frame frame("size", where);
  return shape()[resolve_axis(axis, shape())];
}

template <class T>
std::vector<T> Tensor::read_all(Where where) const {
  const Frame frame("to_vector", where);
  constexpr DType wanted = dtype_of<T>();
  require(is_floating(wanted) || wanted == compute_dtype(dtype()) || dtype() == DType::boolean,
          "reading {} as {} would lose values; cast it first", dtype(), wanted);
  const Tensor values =
      dtype() == wanted ? untracked_contiguous(*this) : untracked_copy(*this, wanted);
  // std::vector<bool> has no array of bool to write to.
  std::vector<std::conditional_t<wanted == DType::boolean, char, T>> host(
      static_cast<std::size_t>(numel()));
  backend(values).download(view(values), host.data());
  if constexpr (wanted == DType::boolean) {
    return {host.begin(), host.end()};
  } else {
    return host;
  }
}

template <class T>
T Tensor::read_item(Where where) const {
  const Frame frame("item", where);
  require(numel() == 1, "the tensor must have one element, but its shape is {}", shape());
  return to_vector<T>()[0];
}

template std::vector<float> Tensor::read_all(Where) const;
template std::vector<double> Tensor::read_all(Where) const;
template std::vector<std::int64_t> Tensor::read_all(Where) const;
template std::vector<bool> Tensor::read_all(Where) const;
template float Tensor::read_item(Where) const;
template double Tensor::read_item(Where) const;
template std::int64_t Tensor::read_item(Where) const;
template bool Tensor::read_item(Where) const;

std::string to_string(Device device) { return Access::backend(device).name(); }

}  // namespace reel
