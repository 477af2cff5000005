#pragma once

#include <functional>

#include "reel/tensor.hpp"

namespace reel {

/// Sound as a model of speech reads it: once, from start to end, a window at a time.
/// media::SoundProcessor::open makes one of a file or of samples.
struct SoundSource {
  /// The samples in a second, and in a window.
  Dim rate = 0;
  Dim window = 0;
  /// The next f32 samples [count]. There are fewer only at the end.
  std::function<Tensor(Dim count)> read{};
  /// Maps the samples of a window, or fewer, to the model's features [mels, frames].
  std::function<Tensor(const Tensor& samples)> features{};
};

}  // namespace reel
