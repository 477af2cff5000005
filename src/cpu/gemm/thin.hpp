#pragma once

#include "cpu/gemm/threading.hpp"

namespace reel::detail::host {

/// Says whether the batch is one product of a large matrix with a few vectors, too few for a
/// microkernel's tile. They may be on either side, and the matrix in either layout.
bool is_thin(const GemmBatch& batch);

/// Reads the matrix once, where it lies. The epilogue is left to the caller.
void multiply_thin(const GemmEngine& engine, const GemmBatch& batch);

}  // namespace reel::detail::host
