#include "reel/nn/speech_transformer.hpp"

#include "layers/checks.hpp"
#include "models/initial_values.hpp"
#include "models/stack_inputs.hpp"
#include "models/stack_options.hpp"
#include "models/token_models.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/positions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

SpeechTransformerOptions resolved(const Frame& /*frame*/, SpeechTransformerOptions o) {
  require_positive(
      {{"vocab", o.vocab}, {"max_length", o.max_length}, {"mels", o.mels}, {"frames", o.frames}});
  require(o.frames % 2 == 0 && o.stack.dim % 2 == 0, "frames {} and dim {} must be even", o.frames,
          o.stack.dim);
  require_probability("embedding_dropout", o.embedding_dropout);
  o.stack = detail::resolved(o.stack, false);
  require(!o.stack.cross_attend && o.stack.custom_layers.empty(),
          "cross_attend and custom_layers cannot suit both the encoder and the decoder");
  o.decoder_depth = size_or("decoder_depth", o.decoder_depth, o.stack.depth);
  return o;
}

}  // namespace

SpeechTransformer::SpeechTransformer(const Scope& scope, const SpeechTransformerOptions& options,
                                     Where where)
    : Module(scope, "SpeechTransformer"),
      options_(resolved(enter(where), options)),
      widen_(scope["widen"], options.mels, options.stack.dim, {3}, {.padding = 1}, where),
      halve_(scope["halve"], options.stack.dim, options.stack.dim, {3}, {.stride = 2, .padding = 1},
             where),
      source_positions_(scope["source_positions"], options.frames / 2, options.stack.dim, {},
                        where),
      encoder_(scope["encoder"], options_.stack, where),
      tokens_(scope["tokens"], options.vocab, options.stack.dim,
              {.padding_index = options.padding_index}, where),
      target_positions_(scope["target_positions"], options.max_length, options.stack.dim, {},
                        where),
      dropout_(scope["dropout"], options.embedding_dropout, where),
      decoder_(scope["decoder"], decoder_options(options_.stack, options_.decoder_depth), where),
      head_(scope["head"], options.stack.dim, options.vocab,
            {.bias = false, .tied_weight = options.tie ? tokens_.weight() : Tensor()}, where) {
  const Frame frame = enter(where);
  initialize_as_bert(*this);
  start_variants(encoder_);
  start_variants(decoder_);
  initialize_present(source_positions_, {"weight"},
                     [](Key /*key*/, const Shape& shape, const TensorOptions& kind) {
                       return sinusoids(arange(0, shape[0], kind.device), shape[1], kind.dtype);
                     });
}

Tensor SpeechTransformer::encode(const Tensor& features, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  require(is_floating(features.dtype()) && features.rank() == 3 &&
              features.size(1) == options_.mels && features.size(2) > 0 &&
              features.size(2) <= options_.frames,
          "the features must be floating [batch, {}, frames], with 1 to {} frames, not {} {}",
          options_.mels, options_.frames, features.dtype(), features.shape());
  const Tensor wide = gelu(widen_(cast(features, scope().options().dtype)));
  const Tensor x = contiguous(transpose(gelu(halve_(wide)), 1, 2));
  return encoder_(dropout_(x + source_positions_(arange(0, x.size(1), x.device())), pass), pass);
}

Tensor SpeechTransformer::hidden(const Tensor& target, const Pass& pass,
                                 const StackInputs& inputs) const {
  check_ids("target", target);
  const Tensor x = tokens_(target) + learned_positions(target_positions_, target, inputs);
  return decoder_(dropout_(x, pass), pass, inputs);
}

Tensor SpeechTransformer::decode(const Tensor& target, const Pass& pass, const StackInputs& inputs,
                                 Where where) const {
  const Frame frame = enter(where);
  return keeping_cache_on_failure(inputs,
                                  [&] { return head_(hidden(target, pass, inputs), pass); });
}

Tensor SpeechTransformer::operator()(const Tensor& features, const Tensor& target, const Pass& pass,
                                     Where where) const {
  const Frame frame = enter(where);
  return decode(target, pass, {.context = encode(features, pass)});
}

Tensor SpeechTransformer::loss(const Tensor& features, const Tensor& target, const Tensor& labels,
                               const Pass& pass, const CrossEntropyOptions& options,
                               Where where) const {
  const Frame frame = enter(where);
  const Tensor x = hidden(target, pass, {.context = encode(features, pass)});
  if (head_.has_adapter()) return cross_entropy(head_(x, pass), labels, options);
  return linear_cross_entropy(x, head_.weight(), labels, options);
}

}  // namespace reel::nn
