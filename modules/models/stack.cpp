#include "reel/nn/stack.hpp"

#include <algorithm>
#include <utility>

#include "layers/checks.hpp"
#include "models/history.hpp"
#include "models/position_bias.hpp"
#include "models/rotary_layers.hpp"
#include "models/stack_inputs.hpp"
#include "models/stack_options.hpp"
#include "models/sublayer.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// What the attention sublayers of one kind share during a call.
struct SharedInputs {
  SublayerInputs inputs{};
  /// Residual attention adds each sublayer's scores to the next one's.
  bool is_residual = false;
  Tensor previous_scores{};
  /// So many rows in a run attend to one row of keys.
  Dim shared_by = 1;

  SublayerInputs next() const {
    SublayerInputs result = inputs;
    Tensor& bias = result.attention.bias;
    if (previous_scores.defined()) bias = bias.defined() ? previous_scores + bias : previous_scores;
    result.wants_scores = is_residual;
    return result;
  }
};

/// Views a mask of keys [batch, m] as [batch, 1, 1, m].
Tensor for_all_queries(const Tensor& mask) {
  return mask.defined() ? unsqueeze(unsqueeze(mask, 1), 1) : mask;
}

Tensor allowed_pairs(const Tensor& key_mask, const Tensor& allow) {
  if (!allow.defined()) return for_all_queries(key_mask);
  const Tensor pairs = allow.rank() == 3 ? unsqueeze(allow, 1) : allow;
  return key_mask.defined() ? pairs & for_all_queries(key_mask) : pairs;
}

/// Returns x, and tells the tape that LayerDrop left this sublayer out on purpose.
Tensor skip(const Tensor& x, const Sublayer& sublayer, const SublayerInputs& inputs) {
  NamedTensors unused = sublayer.parameters();
  if (inputs.context.defined()) unused.add({"context", inputs.context});
  if (inputs.attention.bias.defined()) unused.add({"position_bias", inputs.attention.bias});
  if (inputs.attention.distance_bias.defined()) {
    unused.add({"distance_bias", inputs.attention.distance_bias});
  }
  return mark_skipped(x, unused);
}

SublayerOutputs checkpointed(const std::shared_ptr<const Sublayer>& sublayer, const Tensor& x,
                             const Pass& pass, const SublayerInputs& inputs) {
  // Only the first run has anywhere to put its outputs: the tape must not own what owns it.
  const auto first_run = std::make_shared<SublayerOutputs>();
  const auto block = [=, destination = std::weak_ptr(first_run)](const Pass& replayed) {
    const SublayerOutputs outputs = (*sublayer)(x, replayed, inputs);
    if (const auto kept = destination.lock()) *kept = outputs;
    return outputs.y;
  };
  checkpoint(block, pass);
  return *first_run;
}

/// Runs each `count` rows of x as one row of all their tokens, for cross-attention to a context
/// that they share. The scores stay in that form, for the next such sublayer.
SublayerOutputs in_runs_of(Dim count, const Sublayer& sublayer, const Tensor& x, const Pass& pass,
                           SublayerInputs inputs) {
  if (count == 1) return sublayer(x, pass, inputs);
  const Dim runs = x.size(0) / count;
  const Dim n = x.size(1);
  if (inputs.real.defined()) inputs.real = reshape(inputs.real, {runs, count * n, 1});
  SublayerOutputs outputs = sublayer(reshape(x, {runs, count * n, x.size(2)}), pass, inputs);
  outputs.y = reshape(outputs.y, x.shape());
  if (Tensor& weights = outputs.weights; weights.defined()) {
    const Tensor apart = reshape(weights, {runs, weights.size(1), count, n, weights.size(3)});
    weights = flatten(transpose(apart, 1, 2), 0, 1);
  }
  return outputs;
}

}  // namespace

struct Stack::Layers {
  Layers(const Scope& scope, const StackOptions& given, bool is_causal)
      : options(resolved(given, is_causal)), causal(is_causal), rotary_layers(options) {
    if (options.positions == Positions::alibi || options.positions == Positions::relative) {
      position_bias.emplace(scope, options, causal);
    }
    auto overrides = options.per_layer.begin();
    for (const char kind : sublayer_order(options)) {
      AttentionOverrides own;
      if (kind == 'a' && !options.per_layer.empty()) own = *overrides++;
      const Scope place = scope["layers"][std::ssize(sublayers)];
      sublayers.push_back(std::make_shared<const Sublayer>(place, kind, options, own));
    }
    if (options.norm_position != NormPosition::post) {
      final_norm.emplace(scope["final_norm"], options);
    }
  }

  /// The history already ends with x's tokens.
  AttentionInputs self_attention(const Tensor& x, const StackInputs& inputs,
                                 const History& history) const {
    AttentionInputs attention{.allow = allowed_pairs(history.mask, inputs.allow),
                              .causal = causal,
                              .window = options.window,
                              .boundaries = inputs.boundaries};
    if (position_bias && inputs.boundaries.defined() && !inputs.positions.defined()) {
      attention.distance_bias = position_bias->by_distance(x.size(1));
    } else if (position_bias) {
      const Tensor keys =
          history.positions.defined() ? history.positions : arange(0, history.length, x.device());
      attention.bias = (*position_bias)(token_positions(x, inputs), keys);
    }
    return attention;
  }

  /// Whether this sublayer is the last to mix tokens, so that the later ones need only some rows.
  bool is_last_attention(std::size_t i) const {
    return sublayers[i]->kind() == 'a' &&
           std::all_of(sublayers.begin() + i + 1, sublayers.end(),
                       [](const auto& later) { return later->kind() == 'f'; });
  }

  Tensor run(Tensor x, Tensor rows, const Pass& pass, SharedInputs& self, SharedInputs& cross,
             const std::vector<HeadsHook>& rotations, std::vector<KeyValues>& cache,
             Trace* trace) const {
    SharedInputs feed_forward;
    std::size_t layer = 0;
    for (std::size_t i = 0; i < sublayers.size(); ++i) {
      const Sublayer& sublayer = *sublayers[i];
      SharedInputs& shared = sublayer.kind() == 'a'   ? self
                             : sublayer.kind() == 'c' ? cross
                                                      : feed_forward;
      if (&shared == &self) {
        if (!options.windows.empty()) self.inputs.attention.window = options.windows[layer];
        if (!rotations.empty()) self.inputs.attention.process_heads = rotations[layer];
        ++layer;
      }
      SublayerOutputs outputs;
      if (sublayer.is_skipped(pass)) {
        outputs.y = skip(x, sublayer, shared.inputs);
      } else {
        SublayerInputs inputs = shared.next();
        inputs.wants_weights = trace != nullptr;
        if (rows.defined() && trace == nullptr && !inputs.real.defined() && is_last_attention(i)) {
          inputs.attention.rows = std::exchange(rows, {});
        }
        if (!cache.empty()) inputs.attention.cache = &cache[i];
        // A second run would append to the cache again.
        outputs = options.checkpoint && cache.empty()
                      ? checkpointed(sublayers[i], x, pass, inputs)
                      : in_runs_of(shared.shared_by, sublayer, x, pass, inputs);
        shared.previous_scores = outputs.scores;
      }
      if (trace != nullptr) {
        trace->hidden.push_back(x);
        trace->attention.push_back(outputs.weights);
      }
      x = std::move(outputs.y);
    }
    if (trace != nullptr) trace->hidden.push_back(x);
    if (rows.defined()) x = index_select(x, 1, rows);
    return final_norm ? (*final_norm)(x) : x;
  }

  StackOptions options;
  bool causal;
  RotaryLayers rotary_layers;
  std::optional<PositionBias> position_bias;
  /// These are shared with the tape, whose checkpoints may outlive the stack.
  std::vector<std::shared_ptr<const Sublayer>> sublayers;
  std::optional<StackNorm> final_norm;
};

Stack::Stack(const Scope& scope, const StackOptions& options, bool causal, Where where)
    : Module(scope, causal ? "Decoder" : "Encoder") {
  const Frame frame = enter(where);
  layers_ = std::make_shared<const Layers>(scope, options, causal);
}

const StackOptions& Stack::options() const& {
  require(layers_ != nullptr, "the module has been moved from");
  return layers_->options;
}

History Stack::history_before(const Tensor& x, const Pass& pass, const StackInputs& inputs) const {
  const StackOptions& o = options();
  const Cache* cache = inputs.cache;
  check_inputs(x, inputs, o, cache != nullptr ? cache->length() : 0);
  if (cache != nullptr) {
    require(layers_->causal, "a cache is for a Decoder, whose past does not depend on new tokens");
    require(!pass.is_training() || o.layer_dropout == 0,
            "a cache cannot be used while training with layer_dropout, which would leave gaps");
  }
  if (cache != nullptr && cache->history_) {
    const History& history = *cache->history_;
    require(history.stack.lock() == layers_, "the cache was filled by another Decoder");
    require(history.batch == x.size(0), "the cache has {} rows, but input {} has {}", history.batch,
            x.shape(), x.size(0));
    if (!o.cross_attend) check_context(x, inputs, o);
    return history;
  }
  check_context(x, inputs, o);
  History history{
      .stack = layers_,
      .context_mask = inputs.context_mask.defined() ? clone(inputs.context_mask) : Tensor()};
  if (cache == nullptr) return history;
  for (const auto& sublayer : layers_->sublayers) {
    history.key_values.emplace_back();
    history.holds_context.push_back(sublayer->kind() == 'c');
  }
  return history;
}

Tensor Stack::operator()(const Tensor& x, const Pass& pass, const StackInputs& inputs,
                         Where where) const {
  const Frame frame = enter(where);
  History history = history_before(x, pass, inputs);
  history.extend(x, inputs);

  const bool context_is_cached = inputs.cache != nullptr && inputs.cache->history_;
  const Tensor real = inputs.mask.defined() ? unsqueeze(inputs.mask, -1) : Tensor();
  SharedInputs self{
      .inputs = {.attention = layers_->self_attention(x, inputs, history), .real = real},
      .is_residual = options().residual_attn};
  SharedInputs cross{.inputs = {.attention = {.allow = for_all_queries(history.context_mask)},
                                .context = context_is_cached ? Tensor() : inputs.context,
                                .real = real},
                     .is_residual = options().cross_residual_attn,
                     .shared_by = history.rows_per_context};
  Trace trace;
  Tensor y =
      layers_->run(x, inputs.rows, pass, self, cross, layers_->rotary_layers.hooks(x, inputs),
                   history.key_values, inputs.trace != nullptr ? &trace : nullptr);

  // Nothing of the caller's changes until here.
  if (inputs.cache != nullptr) {
    inputs.cache->history_ = std::make_shared<const History>(std::move(history));
  }
  if (inputs.trace != nullptr) *inputs.trace = std::move(trace);
  return y;
}

}  // namespace reel::nn
