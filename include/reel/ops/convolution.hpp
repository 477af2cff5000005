#pragma once

#include <initializer_list>

#include "reel/tensor.hpp"

// Convolutions over 1, 2 or 3 spatial axes. The weight's rank says how many.
namespace reel {

/// One value for every spatial axis, or one for each.
using PerAxis = Shape;

namespace detail {
enum class PaddingRule { given, same, same_lower };
}

/// How much is added before and after each spatial axis.
class Padding {
 public:
  /// The same on both sides: `1`, or `{1, 2}` for two axes. 0 is what others call "valid".
  Padding(Dim width = 0) : before_(width), after_(width) {}
  Padding(std::initializer_list<Dim> widths) : before_(widths), after_(widths) {}

  static Padding uneven(const PerAxis& before, const PerAxis& after);
  /// Whatever makes the output ceil(size / stride) long, or size * stride when transposed.
  /// An odd element goes after, or with `same_lower` before.
  static Padding same();
  static Padding same_lower();

 private:
  friend struct detail::Access;
  PerAxis before_;
  PerAxis after_;
  detail::PaddingRule rule_ = detail::PaddingRule::given;
};

/// What the padding holds. A transposed convolution takes `zeros` or `circular`.
enum class PaddingMode { zeros, reflect, replicate, circular };

struct ConvOptions {
  PerAxis stride = 1;
  Padding padding{};
  /// For a transposed convolution only: added to the end of the output, to choose among the
  /// sizes that the stride allows. It must be less than the stride or the dilation. With a
  /// `same` padding, the output is size * stride - output_padding long.
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  Dim groups = 1;
  PaddingMode padding_mode = PaddingMode::zeros;
};

/// x [batch, in, size...] with weight [out, in / groups, kernel...] and an optional bias [out].
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
            const ConvOptions& options = {}, Where where = {});

/// The adjoint of `conv`, for x [batch, in, size...] and weight [in, out / groups, kernel...].
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      const ConvOptions& options = {}, Where where = {});

}  // namespace reel
