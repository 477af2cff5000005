#pragma once

#include "common/program.hpp"
#include "common/progress.hpp"
#include "reel/reel.hpp"

namespace example {

namespace nn = reel::nn;
namespace optim = reel::optim;
using reel::Dim;
using reel::Key;
using reel::Tensor;

inline constexpr const char* weights_file = "model.safetensors";

}  // namespace example
