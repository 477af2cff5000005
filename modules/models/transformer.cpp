#include "reel/nn/transformer.hpp"

#include <cmath>

#include "layers/checks.hpp"
#include "models/initial_values.hpp"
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
  require_not_negative(
      {{"max_length", o.max_length}, {"position_offset", o.tokens.position_offset}});
  require_probability("output_dropout", o.tokens.output_dropout);
  o.tokens.scale = o.tokens.scale.value_or(std::sqrt(static_cast<double>(stack.dim)));
  require_at_least_zero("scale", *o.tokens.scale);
  require_at_least_zero("output_scale", o.tokens.output_scale);
  require(o.max_length > 0 || !o.tokens.sinusoids || stack.dim % 2 == 0,
          "sinusoidal positions need an even dim, not {}", stack.dim);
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
  stack.sublayers.context_dropout = 0;
  std::erase(stack.custom_layers, 'c');
  return stack;
}

void initialize_stack(Stack& stack) {
  initialize_present(stack, {"*.query.weight", "*.key.weight", "*.value.weight"},
                     init::glorot_uniform(std::sqrt(0.5)));
  initialize_present(stack, {"*.output.weight", "*.up.weight", "*.gate.weight", "*.down.weight"},
                     init::glorot_uniform());
  initialize_present(stack, {"*.bias"}, init::constant(0));
  start_variants(stack);
}

double root_of_dim(const TransformerOptions& o) {
  return std::sqrt(static_cast<double>(o.stack.dim));
}

std::optional<Embedding> positions_of(const Scope& scope, const TransformerOptions& o,
                                      Where where) {
  require(o.tokens.position_offset <= 1'000'000, "position_offset is over the limit of 1000000");
  return position_table(
      scope, o.max_length > 0 ? std::min(o.max_length, Dim{1} << 60) + o.tokens.position_offset : 0,
      o.stack.dim, where);
}

std::optional<LayerNorm> embedding_norm(const Scope& scope, const TransformerOptions& o,
                                        Where where) {
  if (!o.tokens.norm) return std::nullopt;
  return LayerNorm(scope, o.stack.dim, {.eps = o.stack.norm_eps}, where);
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
      tokens_(scope["tokens"], options.vocab, options.stack.dim,
              {.padding_index = options.tokens.padding_index}, where),
      source_positions_(positions_of(scope["source_positions"], options, where)),
      target_positions_(positions_of(scope["target_positions"], options, where)),
      source_norm_(embedding_norm(scope["source_norm"], options, where)),
      target_norm_(embedding_norm(scope["target_norm"], options, where)),
      dropout_(scope["dropout"], options.embedding_dropout, where),
      encoder_(scope["encoder"], encoder_options(options_.stack), where),
      decoder_(scope["decoder"], decoder_options(options_.stack, options_.decoder_depth), where) {
  const Frame frame = enter(where);
  if (options.tokens.output_dropout > 0) {
    output_dropout_.emplace(scope["output_dropout"], options.tokens.output_dropout, where);
  }
  if (!options.tokens.tie) {
    head_.emplace(scope["head"], options.stack.dim, options.vocab, LinearOptions{.bias = false},
                  where);
  }
  initialize_present(tokens_, {"weight"}, init::normal(1 / root_of_dim(options)));
  initialize_stack(encoder_);
  initialize_stack(decoder_);
}

Tensor Transformer::operator()(const Tensor& source, const Tensor& target, const Pass& pass,
                               const TransformerMasks& masks, Where where) const {
  const Frame frame = enter(where);
  return logits(hidden(source, target, pass, masks), pass);
}

Tensor Transformer::loss(const Tensor& source, const Tensor& target, const Tensor& labels,
                         const Pass& pass, const TransformerMasks& masks,
                         const CrossEntropyOptions& options, Where where) const {
  const Frame frame = enter(where);
  const Tensor x = hidden(source, target, pass, masks);
  if (head_ && head_->has_adapter()) return cross_entropy(logits(x, pass), labels, options);
  return linear_cross_entropy(x, head_ ? head_->weight() : tokens_.weight(), labels, options);
}

Tensor Transformer::encode(const Tensor& source, const Pass& pass, const StackInputs& inputs,
                           Where where) const {
  const Frame frame = enter(where);
  const Tensor x = encoder_(embed(rows_or_embeddings("source", tokens_, source), source_positions_,
                                  source_norm_, pass, inputs),
                            pass, inputs);
  return output_dropout_ ? (*output_dropout_)(x, pass) : x;
}

Tensor Transformer::decode(const Tensor& target, const Pass& pass, const StackInputs& inputs,
                           Where where) const {
  const Frame frame = enter(where);
  return keeping_cache_on_failure(inputs,
                                  [&] { return logits(hidden(target, pass, inputs), pass); });
}

Tensor Transformer::hidden(const Tensor& source, const Tensor& target, const Pass& pass,
                           const TransformerMasks& masks) const {
  const Tensor memory = encode(source, pass, {.mask = masks.source});
  return hidden(target, pass,
                {.mask = masks.target, .context = memory, .context_mask = masks.source});
}

Tensor Transformer::hidden(const Tensor& target, const Pass& pass,
                           const StackInputs& inputs) const {
  Tensor x = decoder_(embed(rows_or_embeddings("target", tokens_, target), target_positions_,
                            target_norm_, pass, inputs),
                      pass, inputs);
  if (output_dropout_) x = (*output_dropout_)(x, pass);
  return options_.tokens.output_scale != 1 ? x * options_.tokens.output_scale : x;
}

Tensor Transformer::embed(const Tensor& rows, const std::optional<Embedding>& learned,
                          const std::optional<LayerNorm>& norm, const Pass& pass,
                          const StackInputs& inputs) const {
  const TransformerTokens& o = options_.tokens;
  Tensor x = rows;
  if (o.scale != 1) x = x * o.scale.value_or(1);
  if (learned) {
    x = x + learned_positions(*learned, rows, inputs, o.position_offset);
  } else if (o.sinusoids) {
    x = x + sinusoids(token_positions(rows, inputs), x.size(-1), x.dtype());
  }
  return dropout_(norm ? (*norm)(x) : x, pass);
}

Tensor Transformer::logits(const Tensor& hidden, const Pass& pass) const {
  return head_ ? (*head_)(hidden, pass) : linear(hidden, tokens_.weight());
}

}  // namespace reel::nn
