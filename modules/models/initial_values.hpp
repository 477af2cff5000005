#pragma once

#include "layers/variant_starts.hpp"
#include "reel/nn/stack.hpp"

// The initial values of whole stacks and models.
namespace reel::nn::detail {

/// Matrices, tables and kernels become N(0, 0.02^2), and biases 0, unless they were fetched.
void initialize_as_bert(Module& module);

/// Gives the parameters the initial values that the variants call for, such as DeepNorm's or a zero
/// output. A model that gives its stack initial values of its own calls this afterwards.
void start_variants(Stack& stack);

}  // namespace reel::nn::detail
