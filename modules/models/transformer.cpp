#include "reel/nn/transformer.hpp"

#include <cmath>

#include "layers/checks.hpp"
#include "models/stack_inputs.hpp"
#include "models/stack_options.hpp"
#include "models/token_models.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/positions.hpp"
#include "reel/ops/products.hpp"

namespace reel::nn {

using namespace detail;

namespace {

TransformerOptions resolved(const Frame& /*frame*/, TransformerOptions o) {
  StackOptions& stack = o.stack;
  require_positive({{"vocab", o.vocab}, {"dim", stack.dim}});
  require_not_negative({{"max_length", o.max_length}});
  require(o.max_length > 0 || stack.dim % 2 == 0, "sinusoidal positions need an even dim, not {}",
          stack.dim);
  require_probability("embedding_dropout", o.embedding_dropout);
  o.decoder_depth = size_or("decoder_depth", o.decoder_depth, stack.depth);
  require(o.decoder_depth == stack.depth || stack.custom_layers.empty(),
          "custom_layers gives the whole order, so decoder_depth cannot apply");
  require(stack.context_dim == 0 || stack.context_dim == stack.dim,
          "the context is the encoder's output, so context_dim {} must be dim {}",
          stack.context_dim, stack.dim);
  stack.activation = stack.activation.value_or(Activation::relu);
  stack.norm_position = stack.norm_position.value_or(NormPosition::post);
  fill_defaults(stack);
  return o;
}

/// Whatever concerns cross-attention is for the decoder alone.
StackOptions encoder_options(StackOptions stack) {
  stack.cross_attend = stack.only_cross = stack.cross_residual_attn = false;
  std::erase(stack.custom_layers, 'c');
  return stack;
}

StackOptions decoder_options(StackOptions stack, Dim depth) {
  stack.cross_attend = true;
  stack.depth = depth;
  return stack;
}

void initialize_stack(Stack& stack) {
  initialize_present(stack, {"*.query.weight", "*.key.weight", "*.value.weight"},
                     init::glorot_uniform(std::sqrt(0.5)));
  initialize_present(stack, {"*.output.weight", "*.up.weight", "*.gate.weight", "*.down.weight"},
                     init::glorot_uniform());
  initialize_present(stack, {"*.bias"}, init::constant(0));
}

double root_of_dim(const TransformerOptions& o) {
  return std::sqrt(static_cast<double>(o.stack.dim));
}

TransformerOptions paper_options(Dim vocab, Dim dim, Dim heads, double dropout) {
  return {.vocab = vocab,
          .stack = {.dim = dim,
                    .depth = 6,
                    .heads = heads,
                    .attention_bias = true,
                    .branch_dropout = dropout},
          .embedding_dropout = dropout};
}

}  // namespace

TransformerOptions transformer_base(Dim vocab) { return paper_options(vocab, 512, 8, 0.1); }
TransformerOptions transformer_big(Dim vocab) { return paper_options(vocab, 1024, 16, 0.3); }

Transformer::Transformer(const Scope& scope, const TransformerOptions& options, Where where)
    : Module(scope, "Transformer"),
      options_(resolved(enter(where), options)),
      tokens_(scope["tokens"], options.vocab, options.stack.dim, {}, where),
      source_positions_(
          position_table(scope["source_positions"], options.max_length, options.stack.dim, where)),
      target_positions_(
          position_table(scope["target_positions"], options.max_length, options.stack.dim, where)),
      dropout_(scope["dropout"], options.embedding_dropout, where),
      encoder_(scope["encoder"], encoder_options(options_.stack), where),
      decoder_(scope["decoder"], decoder_options(options_.stack, options_.decoder_depth), where) {
  const Frame frame = enter(where);
  initialize_present(tokens_, {"weight"}, init::normal(1 / root_of_dim(options)));
  initialize_stack(encoder_);
  initialize_stack(decoder_);
}

Tensor Transformer::operator()(const Tensor& source, const Tensor& target, const Pass& pass,
                               const TransformerMasks& masks, Where where) const {
  const Frame frame = enter(where);
  return linear(hidden(source, target, pass, masks), tokens_.weight());
}

Tensor Transformer::loss(const Tensor& source, const Tensor& target, const Tensor& labels,
                         const Pass& pass, const TransformerMasks& masks,
                         const CrossEntropyOptions& options, Where where) const {
  const Frame frame = enter(where);
  return linear_cross_entropy(hidden(source, target, pass, masks), tokens_.weight(), labels,
                              options);
}

Tensor Transformer::encode(const Tensor& source, const Pass& pass, const StackInputs& inputs,
                           Where where) const {
  const Frame frame = enter(where);
  check_ids("source", source);
  return encoder_(embed(source, source_positions_, pass, inputs), pass, inputs);
}

Tensor Transformer::decode(const Tensor& target, const Pass& pass, const StackInputs& inputs,
                           Where where) const {
  const Frame frame = enter(where);
  return keeping_cache_on_failure(
      inputs, [&] { return linear(hidden(target, pass, inputs), tokens_.weight()); });
}

Tensor Transformer::hidden(const Tensor& source, const Tensor& target, const Pass& pass,
                           const TransformerMasks& masks) const {
  const Tensor memory = encode(source, pass, {.mask = masks.source});
  return hidden(target, pass,
                {.mask = masks.target, .context = memory, .context_mask = masks.source});
}

Tensor Transformer::hidden(const Tensor& target, const Pass& pass,
                           const StackInputs& inputs) const {
  check_ids("target", target);
  return decoder_(embed(target, target_positions_, pass, inputs), pass, inputs);
}

Tensor Transformer::embed(const Tensor& ids, const std::optional<Embedding>& learned,
                          const Pass& pass, const StackInputs& inputs) const {
  const Tensor x = tokens_(ids) * root_of_dim(options_);
  const Tensor positions = learned ? learned_positions(*learned, ids, inputs)
                                   : sinusoids(token_positions(ids, inputs), x.size(-1), x.dtype());
  return dropout_(x + positions, pass);
}

}  // namespace reel::nn
