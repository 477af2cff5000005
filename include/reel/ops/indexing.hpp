#pragma once

#include <optional>

#include "reel/tensor.hpp"

// Indices are i64. One that is negative or past the end throws.
namespace reel {

/// For axis 0, y[i][j] = x[indices[i][j]][j]. Along the other axes, `indices` may be shorter
/// than x. The result has its shape.
Tensor gather(const Tensor& x, Dim axis, const Tensor& indices, Where where = {});

/// A copy of x in which, for axis 0, y[indices[i][j]][j] += source[i][j]. Repeats add in order.
Tensor scatter_add(const Tensor& x, Dim axis, const Tensor& indices, const Tensor& source,
                   Where where = {});

/// The slices of x at `indices`, whose axes take the place of `axis`.
Tensor index_select(const Tensor& x, Dim axis, const Tensor& indices, Where where = {});

/// A copy of x with slice i of `source` added to its slice indices[i], for indices [count].
/// Repeats add in order.
Tensor index_add(const Tensor& x, Dim axis, const Tensor& indices, const Tensor& source,
                 Where where = {});

// The size of these three results depends on the values, so each waits for its device.
/// The i64 coordinates [count, rank] of the elements that are not 0 or false, in row-major order.
Tensor nonzero(const Tensor& x, Where where = {});
/// The elements of x where a bool mask is true, as [count]. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask, Where where = {});
/// Python's x[mask]: for x [leading..., rest...] and a bool mask [leading...], [count, rest...].
Tensor masked_rows(const Tensor& x, const Tensor& mask, Where where = {});

struct EmbeddingLookupOptions {
  /// A row that gets no gradient.
  std::optional<Dim> padding_index{};
};

/// The rows of weight [count, dim] for ids [...], as [..., dim].
Tensor embedding(const Tensor& ids, const Tensor& weight,
                 const EmbeddingLookupOptions& options = {}, Where where = {});

/// ids [...] as [..., classes], with a 1 at each id.
Tensor one_hot(const Tensor& ids, Dim classes, DType dtype = DType::f32, Where where = {});

}  // namespace reel
