#pragma once

#include <memory>

#include "reel/nn/convolution.hpp"
#include "reel/nn/text_encoder.hpp"

namespace reel::nn {

struct ImageEncoderOptions {
  /// The side of the square image that the position table is for, in pixels.
  Dim image_size = 0;
  Dim patch_size = 0;
  StackOptions encoder{};
  /// Its task is `embed` or `classify`.
  Head head{};
  /// Pooling::first, which is the default, is the class token. The others are over the patches.
  HeadOptions head_layers{};
  Dim channels = 3;
  double embedding_dropout = 0;
};

/// A vision transformer (ViT): head(encoder([class token, patches] + positions)). For an image of
/// another size, the position table is resized bicubically. Matrices and tables start as
/// N(0, 0.02^2), and biases at 0. The head's parameters are named "task_head.*".
class ImageEncoder final : public Module {
 public:
  ImageEncoder(const Scope& scope, const ImageEncoderOptions& options, Where where = {});

  /// Maps floating [batch, channels, height, width] to embeddings or logits [batch, output_dim].
  Tensor operator()(const Tensor& images, const Pass& pass, Where where = {}) const;
  /// The encoder's output [batch, 1 + patches, dim]: the class token, then the patches by rows.
  Tensor hidden(const Tensor& images, const Pass& pass, Where where = {}) const;

  Dim output_dim() const;

  /// The options have every default filled in.
  const ImageEncoderOptions& options() const& { return options_; }
  ImageEncoderOptions options() const&& { return options(); }

 private:
  /// The encoder's input.
  Tensor embed(const Tensor& images, const Pass& pass) const;
  Tensor positions_for(Dim rows, Dim columns) const;

  ImageEncoderOptions options_;
  Conv patches_;
  Tensor class_token_;
  Tensor positions_;
  Dropout dropout_;
  Encoder encoder_;
  std::shared_ptr<const detail::TaskHead> task_head_;
};

}  // namespace reel::nn
