#pragma once

#include <variant>

#include "reel/nn/pretrained.hpp"

// The skeletons that families fill. To add one, name it in ModelKind and the two lists here, and
// give it the overloads in skeletons.cpp. Loading, saving and adapters then serve it as they are.
namespace reel::nn::detail {

using SkeletonOptions = std::variant<LanguageModelOptions, TextEncoderOptions, TransformerOptions,
                                     ImageEncoderOptions, SpeechTransformerOptions>;

/// A model of whichever skeleton. Swapping two of one kind leaves each at its address.
class Skeleton {
 public:
  /// `checkpoint` is as in StackOptions.
  Skeleton(const Scope& scope, const SkeletonOptions& options, bool checkpoint);

  Module& module();
  const Module& module() const;
  /// Throws unless the type is the model's class, or Module.
  void require_type(const std::type_info& type) const;
  /// The options have every default filled in.
  SkeletonOptions options() const;

 private:
  std::variant<LanguageModel, TextEncoder, Transformer, ImageEncoder, SpeechTransformer> model_;
};

/// Sets the kind, the sizes and the head.
void describe(const SkeletonOptions& options, PretrainedInfo& info);

}  // namespace reel::nn::detail
