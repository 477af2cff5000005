#include "pretrained/skeletons.hpp"

#include "layers/checks.hpp"

namespace reel::nn::detail {
namespace {

LanguageModel make_skeleton(const Scope& scope, LanguageModelOptions options, bool checkpoint) {
  options.decoder.checkpoint = checkpoint;
  return {scope, options};
}
const char* skeleton_name(const LanguageModel& /*model*/) { return "LanguageModel"; }
void put_into(PretrainedInfo& info, const LanguageModelOptions& options) {
  info.kind = ModelKind::language_model;
  info.stack = options.decoder;
  info.vocab = options.vocab;
}

TextEncoder make_skeleton(const Scope& scope, TextEncoderOptions options, bool checkpoint) {
  options.encoder.checkpoint = checkpoint;
  return {scope, options};
}
const char* skeleton_name(const TextEncoder& /*model*/) { return "TextEncoder"; }
void put_into(PretrainedInfo& info, const TextEncoderOptions& options) {
  info.kind = ModelKind::text_encoder;
  info.stack = options.encoder;
  info.decoder_depth = options.decoder.depth;
  info.vocab = options.vocab;
  info.head = options.head;
}

Transformer make_skeleton(const Scope& scope, TransformerOptions options, bool checkpoint) {
  options.stack.checkpoint = checkpoint;
  return {scope, options};
}
const char* skeleton_name(const Transformer& /*model*/) { return "Transformer"; }
void put_into(PretrainedInfo& info, const TransformerOptions& options) {
  info.kind = ModelKind::transformer;
  info.stack = options.stack;
  info.decoder_depth = options.decoder_depth;
  info.vocab = options.vocab;
}

ImageEncoder make_skeleton(const Scope& scope, ImageEncoderOptions options, bool checkpoint) {
  options.encoder.checkpoint = checkpoint;
  return {scope, options};
}
const char* skeleton_name(const ImageEncoder& /*model*/) { return "ImageEncoder"; }
void put_into(PretrainedInfo& info, const ImageEncoderOptions& options) {
  info.kind = ModelKind::image_encoder;
  info.stack = options.encoder;
  info.head = options.head;
}

SpeechTransformer make_skeleton(const Scope& scope, SpeechTransformerOptions options,
                                bool checkpoint) {
  options.stack.checkpoint = checkpoint;
  return {scope, options};
}
const char* skeleton_name(const SpeechTransformer& /*model*/) { return "SpeechTransformer"; }
void put_into(PretrainedInfo& info, const SpeechTransformerOptions& options) {
  info.kind = ModelKind::speech_transformer;
  info.stack = options.stack;
  info.decoder_depth = options.decoder_depth;
  info.vocab = options.vocab;
}

}  // namespace

Skeleton::Skeleton(const Scope& scope, const SkeletonOptions& options, bool checkpoint)
    : model_(std::visit([&](const auto& own)
                            -> decltype(model_) { return make_skeleton(scope, own, checkpoint); },
                        options)) {}

Module& Skeleton::module() {
  return std::visit([](auto& model) -> Module& { return model; }, model_);
}

const Module& Skeleton::module() const {
  return std::visit([](const auto& model) -> const Module& { return model; }, model_);
}

void Skeleton::require_type(const std::type_info& type) const {
  std::visit(
      [&](const auto& model) {
        require(type == typeid(Module) || type == typeid(model),
                "the model is {1} {0}, which cannot do this; it is reached as model<{0}>()",
                skeleton_name(model), *skeleton_name(model) == 'I' ? "an" : "a");
      },
      model_);
}

SkeletonOptions Skeleton::options() const {
  return std::visit([](const auto& model) -> SkeletonOptions { return model.options(); }, model_);
}

void describe(const SkeletonOptions& options, PretrainedInfo& info) {
  std::visit([&](const auto& own) { put_into(info, own); }, options);
}

}  // namespace reel::nn::detail

std::string reel::nn::to_string(ModelKind kind) {
  static constexpr std::array names{"a language model", "an encoder", "an encoder-decoder",
                                    "a model of images", "a model of speech"};
  const auto row = static_cast<std::size_t>(kind);
  detail::require(row < names.size(), "there is no kind of model {}", row);
  return names[row];
}
