#pragma once

#include <string_view>
#include <vector>

#include "reel/tensor.hpp"

namespace reel {

/// Einstein summation: `einsum("bij,bjk->bik", {a, b})`. Each letter names an axis, and those that
/// the output lacks are summed over. A letter twice in one operand takes the diagonal, "..." stands
/// for any other axes, and sizes of 1 broadcast. Without "->", the output has "..." and then the
/// letters that occur once, in ASCII order. Of three or more operands, the pair with the smallest
/// product goes first. The result may be a view.
/// Integers have no matrix product, so they take memory for every term of a sum.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands, Where where = {});

}  // namespace reel
