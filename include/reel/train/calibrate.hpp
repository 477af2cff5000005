#pragma once

#include <iosfwd>
#include <string>

#include "reel/nn/pretrained.hpp"

namespace reel::train {

struct CalibrationOptions {
  /// A file of text like that which the model will see. For a language model it is as
  /// `read_examples` takes it, and for an encoder it has a text on each line.
  std::string data{};
  /// The most tokens to use. They are taken from all over the file.
  Dim tokens = 32'768;
  // Such as &std::cerr. With neither, nothing is printed.
  std::ostream* progress = nullptr;
  std::ostream* warnings = nullptr;
};

/// nn::quantize, calibrated on a file. The adapter that came with the model is merged first.
void quantize_calibrated(nn::Pretrained& pretrained, DType dtype, const CalibrationOptions& options,
                         Where where = {});

}  // namespace reel::train
