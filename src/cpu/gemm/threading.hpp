#pragma once

#include "core/view.hpp"
#include "cpu/gemm/engines.hpp"

namespace reel::detail::host {

/// A GemmBatch asks for out = left right + addend, for left [batch..., rows, depth] and right
/// [batch..., depth, columns]. The addend is absent, or has the shape of `out`.
struct GemmBatch {
  const View& left;
  const View& right;
  const View& addend;
  const View& out;
  // These two are optional, and for a single product.
  const Epilogue* epilogue = nullptr;
  /// As in Gemm. Only an engine that steals work may be given it.
  std::byte* left_sums = nullptr;

  Dim count = out.shape.first(-2).numel();
  Dim rows = out.shape[-2];
  Dim columns = out.shape[-1];
  Dim depth = left.shape[-1];
};

/// How threads share one product by work stealing. Each starts on a piece of its own, which is a
/// band of rows in a strip of columns. The rows go in groups, and a group is what can be stolen.
struct SharedCut {
  SharedCut(const GemmEngine& engine, Dim rows, Dim columns, Dim depth, Dim workers);

  Dim pieces() const { return strips * bands; }
  Dim first_group(Dim band) const { return groups * band / bands; }

  Dim strips, strip_columns, bands, groups, group_rows;
};

/// Cuts the batch into tasks, as the engine's Partition says. None of its sizes may be 0.
void multiply_on_threads(const GemmEngine& engine, const GemmBatch& batch);

}  // namespace reel::detail::host
