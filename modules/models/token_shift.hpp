#pragma once

#include "reel/nn/stack.hpp"

namespace reel::nn::detail {

/// What a token shift needs to know of a stack's call.
struct ShiftInputs {
  static ShiftInputs of(const Tensor& x, const StackInputs& inputs);

  Dim batch = 0;
  /// bool [batch, n, 1], false at padding.
  Tensor real{};
  /// i64 [n, 1]: the number of each token's sequence, if they are packed.
  Tensor sequences{};
  /// A cache's place for the last tokens' inputs, which is undefined before its first call.
  Tensor* recent = nullptr;
  /// An Engine's step, and its tokens' places in their texts, as i64 [n].
  PagedStep* paged = nullptr;
  Tensor places{};
};

/// Each offset, from 0 or -reach up to reach, owns an equal run of the channels. In those, a token
/// takes the values of the one so far before it, or zeros. Channels that are left over stay.
class TokenShift {
 public:
  /// Throws if there are more offsets than channels.
  TokenShift(Dim dim, Dim reach, bool causal);

  /// x holds the call's tokens in order, in any rows.
  Tensor operator()(const Tensor& x, const ShiftInputs& inputs) const;

 private:
  /// The offsets' channels, in order, for x [batch, n, dim].
  std::vector<Tensor> moved(const Tensor& x, const ShiftInputs& inputs) const;
  std::vector<Tensor> moved_in_pages(const Tensor& x, const ShiftInputs& inputs) const;

  Dim behind_;
  Dim ahead_;
  Dim width_;
};

}  // namespace reel::nn::detail
