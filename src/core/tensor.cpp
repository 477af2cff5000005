#include "reel/tensor.hpp"

#include "core/layout.hpp"
#include "core/require.hpp"
#include "core/tensor_impl.hpp"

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

template <Element T>
std::vector<T> Tensor::to_vector(Where where) const {
  const Frame frame("to_vector", where);
  constexpr DType wanted = dtype_of<T>();
  require(is_floating(wanted) || wanted == dtype() || dtype() == DType::boolean,
          "reading {} as {} would lose values; cast it first", dtype(), wanted);
  const Tensor values = dtype() == wanted ? packed(*this) : copied(*this, wanted);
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

template <Element T>
T Tensor::item(Where where) const {
  const Frame frame("item", where);
  require(numel() == 1, "the tensor must have one element, but its shape is {}", shape());
  return to_vector<T>()[0];
}

template std::vector<float> Tensor::to_vector(Where) const;
template std::vector<double> Tensor::to_vector(Where) const;
template std::vector<std::int64_t> Tensor::to_vector(Where) const;
template std::vector<bool> Tensor::to_vector(Where) const;
template float Tensor::item(Where) const;
template double Tensor::item(Where) const;
template std::int64_t Tensor::item(Where) const;
template bool Tensor::item(Where) const;

std::string to_string(Device device) { return Access::backend(device).name(); }

}  // namespace reel
