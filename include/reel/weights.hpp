#pragma once

#include "reel/tensor.hpp"

// What is done to a weight as a whole, apart from the tape.
namespace reel {

/// A weight [out, in] in a quantized dtype, rounded so that its layer's outputs change the least,
/// where `cast` rounds each value by itself. `moments` [in, in] is x^T x, for sample inputs
/// x [rows, in]. This is GPTQ's method: later columns make up for each column's error.
Tensor quantize(const Tensor& weight, DType dtype, const Tensor& moments, Where where = {});

/// Gives a frozen variable, under all its handles, the memory and the dtype of `values`, which have
/// its shape. Views of it keep the old values, and a graph that saved it refuses to run backward.
/// No other thread may be using it.
void rebind(const Tensor& variable, const Tensor& values, Where where = {});

/// Tells whether a tensor may have changed, so that what was computed from it is out of date.
struct Revision {
  std::uint64_t memory = 0;
  Dim writes = 0;

  friend bool operator==(const Revision&, const Revision&) = default;
};

/// It differs after each write by reel, and for any other memory.
Revision revision(const Tensor& x, Where where = {});

}  // namespace reel
