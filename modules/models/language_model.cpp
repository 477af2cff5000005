#include "reel/nn/language_model.hpp"

#include <cmath>

#include "layers/checks.hpp"
#include "models/initial_values.hpp"
#include "models/stack_inputs.hpp"
#include "models/stack_options.hpp"
#include "models/token_models.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

constexpr double initial_deviation = 0.02;

LanguageModelOptions resolved(const Frame& /*frame*/, LanguageModelOptions o) {
  require_positive({{"vocab", o.vocab}});
  require_not_negative({{"max_length", o.max_length}});
  require_probability("embedding_dropout", o.embedding_dropout);
  require_at_least_zero("embedding_scale", o.embedding_scale);
  require_at_least_zero("logit_soft_cap", o.logit_soft_cap);
  o.decoder = detail::resolved(o.decoder, true);
  return o;
}

}  // namespace

LanguageModel::LanguageModel(const Scope& scope, const LanguageModelOptions& options, Where where)
    : Module(scope, "LanguageModel"),
      options_(resolved(enter(where), options)),
      tokens_(scope["tokens"], options.vocab, options.decoder.dim,
              {.padding_index = options.padding_index}, where),
      positions_(
          position_table(scope["positions"], options.max_length, options.decoder.dim, where)),
      dropout_(scope["dropout"], options.embedding_dropout, where),
      decoder_(scope["decoder"], options.decoder, where),
      head_(scope["head"], options.decoder.dim, options.vocab,
            {.bias = false, .tied_weight = options.tie ? tokens_.weight() : Tensor()}, where) {
  const Frame frame = enter(where);
  if (scope.is_blank()) return;
  const Initializer normal = init::normal(initial_deviation);
  tokens_.initialize("weight", normal);
  if (options.padding_index && !tokens_.scope().is_fetched("weight")) {
    assign(select(detach(tokens_.weight()), 0, *options.padding_index), 0);
  }
  if (positions_) positions_->initialize("weight", normal);
  if (!options.tie) head_.initialize("weight", normal);
  initialize_present(decoder_,
                     {"*.query.weight", "*.key.weight", "*.value.weight", "*.up.weight",
                      "*.gate.weight", "relative_bias.weight"},
                     normal);
  const double branches = 2 * static_cast<double>(options.decoder.depth);
  initialize_present(decoder_, {"*.output.weight", "*.down.weight"},
                     init::normal(initial_deviation / std::sqrt(branches)));
  initialize_present(decoder_, {"*.bias"}, init::constant(0));
  start_variants(decoder_);
}

Tensor LanguageModel::operator()(const Tensor& ids, const Pass& pass, const StackInputs& inputs,
                                 Where where) const {
  const Frame frame = enter(where);
  return keeping_cache_on_failure(inputs, [&] { return logits(hidden(ids, pass, inputs), pass); });
}

Tensor LanguageModel::hidden(const Tensor& ids, const Pass& pass, const StackInputs& inputs,
                             Where where) const {
  const Frame frame = enter(where);
  Tensor x = rows_or_embeddings("ids", tokens_, ids);
  if (options_.embedding_scale != 1) x = x * options_.embedding_scale;
  if (positions_) x = x + learned_positions(*positions_, ids, inputs);
  x = dropout_(x, pass);
  return decoder_(x, pass, inputs);
}

Tensor LanguageModel::logits(const Tensor& hidden, const Pass& pass, Where where) const {
  const Frame frame = enter(where);
  const double cap = options_.logit_soft_cap;
  return cap > 0 ? tanh(head_(hidden, pass) / cap) * cap : head_(hidden, pass);
}

Tensor LanguageModel::loss(const Tensor& ids, const Tensor& targets, const Pass& pass,
                           const StackInputs& inputs, const CrossEntropyOptions& options,
                           Where where) const {
  const Frame frame = enter(where);
  return keeping_cache_on_failure(inputs, [&] {
    const Tensor x = hidden(ids, pass, inputs);
    if (head_.has_adapter() || options_.logit_soft_cap > 0) {
      return cross_entropy(logits(x, pass), targets, options);
    }
    return linear_cross_entropy(x, head_.weight(), targets, options);
  });
}

}  // namespace reel::nn
