#pragma once

#include <memory>

#include "core/access.hpp"
#include "core/storage.hpp"
#include "reel/tensor.hpp"

// A tensor's insides, and the steps that ops are made of. Nothing here touches the tape: every
// result is a constant.
namespace reel::detail {

struct Node;

/// One output of a node on the tape.
struct Edge {
  std::shared_ptr<Node> node{};
  Dim output = 0;
};

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  DType dtype;
  Shape shape;
  Shape strides;
  /// In elements.
  Dim offset = 0;
  Edge edge{};
  bool frozen = false;
};

/// Throws if x is not defined.
inline TensorImpl& impl(const Tensor& x) {
  TensorImpl* pointer = Access::impl(x).get();
  if (pointer == nullptr) fail("a tensor is not defined: it was default-constructed or moved from");
  return *pointer;
}

inline Backend& backend(const Tensor& x) { return impl(x).storage->backend; }
inline Dim version(const Tensor& x) { return impl(x).storage->version; }
inline void mark_written(const Tensor& x) { ++impl(x).storage->version; }

Tensor make_tensor(TensorImpl&& contents);

/// Contiguous, with its values not set.
Tensor allocate(const Shape& shape, const TensorOptions& options);
inline Tensor allocate_like(const Tensor& x) { return allocate(x.shape(), x.options()); }
/// Dense, with its axes but the last ordered in memory as those of x are.
Tensor allocate_in_order_of(const Tensor& x, const Shape& shape);

/// Of an undefined tensor, a view that is not present.
View view(const Tensor& x);
/// Broadcast to `shape`, which the caller has checked.
View view(const Tensor& x, const Shape& shape);

/// Other windows on x's memory. `shift` moves the first element.
Tensor alias(const Tensor& x);
Tensor alias(const Tensor& x, const Shape& shape, const Shape& strides, Dim shift = 0);
Tensor broadcast(const Tensor& x, const Shape& shape);

// The public ops of these names, without the tape and without their checks.
/// `length` indices from `start` along an axis.
Tensor untracked_slice(const Tensor& x, Dim axis, Dim start, Dim length);
Tensor untracked_copy(const Tensor& x, DType dtype);
/// These copy only if they must, and pass an undefined tensor through.
Tensor untracked_contiguous(const Tensor& x);
Tensor untracked_reshape(const Tensor& x, const Shape& shape);
/// Reshaped, with stride 1 along the last axis.
Tensor as_rows(const Tensor& x, const Shape& shape);

/// Whether x may be overwritten unseen: nothing else refers to it or to its memory.
bool is_sole_owner(const Tensor& x);

}  // namespace reel::detail
