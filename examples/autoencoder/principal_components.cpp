#include "principal_components.hpp"

namespace example {
namespace {

/// Gram-Schmidt: from each row, remove what lies along those before it.
Tensor orthonormal(const Tensor& rows) {
  Tensor basis = zeros_like(rows);
  for (Dim i = 0; i < rows.size(0); ++i) {
    const Tensor row = select(rows, 0, i);
    const Tensor rest = row - matmul(matmul(basis, row), basis);
    assign(select(basis, 0, i), rest * rsqrt(sum(square(rest))));
  }
  return basis;
}

/// Subspace iteration: multiplying again and again turns any rows towards these.
Tensor leading_eigenvectors(const Tensor& covariance, Dim count) {
  // The shift changes no eigenvector, and keeps the rows apart when the data has a lower rank.
  const Dim size = covariance.size(0);
  const Tensor matrix = covariance + 1e-4 * eye(size, covariance.options());
  Tensor basis = normal(Key(0), {count, size}, matrix.options());
  for (int round = 0; round < 100; ++round) basis = orthonormal(matmul(basis, matrix));
  return basis;
}

}  // namespace

PrincipalComponents::PrincipalComponents(const Tensor& data, Dim count)
    : mean_(mean(flatten(data, 1), 0)) {
  const Tensor centred = flatten(data, 1) - mean_;
  const Tensor covariance = matmul(transpose(centred), centred) / data.size(0);
  basis_ = cast(leading_eigenvectors(cast(covariance, reel::DType::f64), count), data.dtype());
}

Tensor PrincipalComponents::operator()(const Tensor& x) const {
  const Tensor code = linear(flatten(x, 1) - mean_, basis_);
  return reshape(matmul(code, basis_) + mean_, x.shape());
}

}  // namespace example
