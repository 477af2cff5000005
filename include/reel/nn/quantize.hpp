#pragma once

#include <functional>

#include "reel/nn/module.hpp"

namespace reel::nn {

struct QuantizeOptions {
  /// Runs the model on sample inputs, on this thread. Each Linear is then rounded to suit the
  /// inputs that it saw, as by reel::quantize. Without it, each value is rounded by itself.
  std::function<void()> calibrate{};
  /// The most memory for the statistics of those inputs, 4 in^2 bytes for a layer. `calibrate` is
  /// called once for each group of layers that fit, and the earlier groups are quantized by then.
  Dim calibration_bytes = Dim{1} << 30;
};

/// Puts the weights of the model's Linear and Embedding layers into a quantized dtype, in place,
/// and freezes them. As in llama.cpp's files, some get more bits: a table, and a head, is at least
/// q6_k, and rows that are no whole blocks of 256 take a dtype with blocks of 32. A task head, a
/// router, tables of positions and rows that are no such blocks either stay as they are. Throws,
/// changing nothing, if a layer has an adapter. If `calibrate` throws, the groups before stay
/// quantized, and another call does the rest. No other thread may be running the model.
void quantize(Module& model, DType dtype, const QuantizeOptions& options = {}, Where where = {});

}  // namespace reel::nn
