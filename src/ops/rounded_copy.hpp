#pragma once

#include "reel/tensor.hpp"

// MixedPrecision's products read bf16. An f32 storage keeps its bf16 copy, so that each value is
// rounded once however many products read it, through whichever views.
namespace reel::detail {

/// Returns the f32 tensor x in bf16, off the tape. The copy is made now, unless its storage has one
/// from after the last write. There is none to be made unless x fills a storage whose writes are
/// all counted.
Tensor rounded_copy(const Tensor& x);

/// Returns the copy that is up to date, or nothing.
Tensor current_rounded_copy(const Tensor& x);

// A kernel that writes all of the contiguous x can write its copy in the same pass.

/// Returns the copy for it to write, if x has one that is up to date.
Tensor rounded_copy_to_refresh(const Tensor& x);
/// Says that `copy` has the values of x. It comes after `mark_written`. `copy` may be undefined.
void mark_refreshed(const Tensor& x, const Tensor& copy);

}  // namespace reel::detail
