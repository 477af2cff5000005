#pragma once

#include <string>

#include "core/tensor_impl.hpp"

namespace reel::detail {

/// The elements in row-major order, as a file holds them.
inline std::string tensor_bytes(const Tensor& x) {
  const Tensor values = untracked_contiguous(x);
  std::string bytes(static_cast<std::size_t>(size_of(x.dtype(), x.numel())), '\0');
  backend(values).download(view(values), bytes.data());
  return bytes;
}

}  // namespace reel::detail
