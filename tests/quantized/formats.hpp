#pragma once

#include "io/tensor_bytes.hpp"
#include "support/checks.hpp"

namespace reel::test {

inline const std::vector<DType> quantized_dtypes{DType::q8_0, DType::q4_0, DType::q4_1,
                                                 DType::q5_0, DType::q5_1, DType::q4_k,
                                                 DType::q5_k, DType::q6_k};

inline Tensor decoded(const Tensor& x) { return cast(x, DType::f32); }

inline bool same_blocks(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         detail::tensor_bytes(a) == detail::tensor_bytes(b);
}

/// |got - want| / |want|
inline double relative_error(const Tensor& got, const Tensor& want) {
  return sqrt(sum(square(got - want)) / sum(square(want))).item<double>();
}

}  // namespace reel::test
