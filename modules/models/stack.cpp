#include "reel/nn/stack.hpp"

#include <algorithm>
#include <utility>

#include "layers/checks.hpp"
#include "models/context_dropout.hpp"
#include "models/history.hpp"
#include "models/initial_values.hpp"
#include "models/position_bias.hpp"
#include "models/rotary_layers.hpp"
#include "models/stack_inputs.hpp"
#include "models/stack_memories.hpp"
#include "models/stack_options.hpp"
#include "models/stack_variants.hpp"
#include "models/sublayer.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// What the sublayers of one kind share during a call.
struct SharedInputs {
  SublayerInputs inputs{};
  /// Residual attention adds each sublayer's scores to the next one's.
  bool is_residual = false;
  Tensor previous_scores{};
  /// So many rows in a run attend to one row of keys.
  Dim shared_by = 1;

  SublayerInputs next() const {
    SublayerInputs result = inputs;
    result.attention.previous_scores = previous_scores;
    result.wants_scores = is_residual;
    return result;
  }
};

/// What lasts through one call of a stack.
struct StackCall {
  SharedInputs& shared_by_kind(char kind) {
    return kind == 'a' ? self : kind == 'c' ? cross : feed_forward;
  }

  SharedInputs self{};
  SharedInputs cross{};
  SharedInputs feed_forward{};
  /// Each of these two is empty, or has an entry for each self-attention sublayer.
  std::vector<HeadsHook> rotations{};
  std::vector<Tensor> memories{};
  std::optional<ContextDropout> context_dropout{};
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
  if (inputs.memory.defined()) unused.add({"memory", inputs.memory});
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
  if (outputs.branch.defined()) outputs.branch = reshape(outputs.branch, x.shape());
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
    if (options.positions != Positions::none && options.positions != Positions::rotary) {
      position_bias.emplace(scope, options, causal);
    }
    auto overrides = options.per_layer.begin();
    for (const char kind : sublayer_order(options)) {
      AttentionOverrides own;
      if (kind == 'a' && !options.per_layer.empty()) own = *overrides++;
      const Scope place = scope["layers"][std::ssize(sublayers)];
      const SublayerSettings settings = sublayer_settings(options, sublayers.size(), causal);
      sublayers.push_back(std::make_shared<const Sublayer>(place, kind, options, own, settings));
      shifts = shifts || settings.shift_tokens > 0;
      skips = skips || settings.layer_dropout > 0;
    }
    if (options.norm_position != NormPosition::post || options.residual.dual) {
      final_norm.emplace(scope["final_norm"], options);
    }
  }

  /// The history already ends with x's tokens.
  AttentionInputs self_attention(const Tensor& x, const StackInputs& inputs,
                                 const History& history) const {
    AttentionInputs attention{.allow = allowed_pairs(history.mask, inputs.allow),
                              .causal = causal,
                              .window = options.window,
                              .boundaries = inputs.boundaries,
                              .paged = inputs.paged};
    const Dim learned = options.attention.learned_keys;
    if (position_bias && inputs.paged != nullptr) {
      attention.distance_bias = position_bias->by_distance(inputs.paged->longest());
    } else if (position_bias && !inputs.positions.defined() && !history.positions.defined()) {
      attention.distance_bias = position_bias->by_distance(learned + history.length);
    } else if (position_bias) {
      // Learned keys stand before the memories, or else before position 0.
      Tensor keys = history.positions;
      if (history.remembered > 0) {
        keys = with_earlier_positions(keys, learned);
      } else if (learned > 0) {
        keys = concat({expand(arange(-learned, 0, x.device()), {history.batch, learned}), keys}, 1);
      }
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

  /// Gathers what the sublayers need. The history already ends with x's tokens.
  StackCall prepare(const Tensor& x, const Pass& pass, const StackInputs& inputs,
                    bool continues_cache, const History& history) const {
    const Tensor real = inputs.mask.defined() ? unsqueeze(inputs.mask, -1) : Tensor();
    const ShiftInputs shift = shifts ? ShiftInputs::of(x, inputs) : ShiftInputs();
    StackCall call{
        .self = {.inputs = {.attention = self_attention(x, inputs, history),
                            .real = real,
                            .shift = shift},
                 .is_residual = options.residual_attn},
        .cross = {.inputs = {.attention = {.allow = for_all_queries(history.context_mask),
                                           .boundaries = inputs.context_is_packed
                                                             ? inputs.boundaries
                                                             : Tensor(),
                                           .paged = inputs.paged},
                             .context = continues_cache ? Tensor() : inputs.context,
                             .real = real,
                             .shift = shift},
                  .is_residual = options.cross_residual_attn,
                  .shared_by = history.rows_per_context},
        .feed_forward = {.inputs = {.real = real, .shift = shift}},
        .rotations = rotary_layers.hooks(x, inputs, continues_cache ? 0 : history.remembered)};
    if (!continues_cache) call.memories = inputs.memories.hidden;
    if (const double p = options.sublayers.context_dropout; p > 0 && pass.is_training()) {
      require(!inputs.context_is_packed, "context_dropout cannot be used with a packed context");
      call.context_dropout.emplace(inputs.context, history.context_mask, p);
    }
    return call;
  }

  /// The inputs of sublayer i, before which there are `layer` of self-attention.
  SublayerInputs inputs_of(std::size_t i, std::size_t layer, StackCall& call,
                           History& history) const {
    const char kind = sublayers[i]->kind();
    SublayerInputs inputs = call.shared_by_kind(kind).next();
    if (kind == 'a') {
      if (!options.windows.empty()) inputs.attention.window = options.windows[layer];
      if (!call.rotations.empty()) inputs.attention.process_heads = call.rotations[layer];
      give_memory(inputs, layer, history, call.memories);
    }
    if (!history.key_values.empty()) inputs.attention.cache = &history.key_values[i];
    if (!history.shifted.empty()) inputs.shift.recent = &history.shifted[i];
    return inputs;
  }

  /// `trace` and `remembered` are optional, and receive what the sublayers saw.
  Tensor run(Tensor x, Tensor rows, const Pass& pass, StackCall& call, History& history,
             Trace* trace, Memories* remembered) const {
    // In training, a mixture of experts is balanced over all the tokens.
    const bool balances = pass.is_training() && options.experts.count > 0;
    const bool may_drop_rows = trace == nullptr && !shifts && !options.residual.dual && !balances;
    Tensor dual = options.residual.dual ? x : Tensor();
    std::size_t layer = 0;
    for (std::size_t i = 0; i < sublayers.size(); ++i) {
      const Sublayer& sublayer = *sublayers[i];
      SharedInputs& shared = call.shared_by_kind(sublayer.kind());
      SublayerInputs inputs = inputs_of(i, layer, call, history);
      if (sublayer.kind() == 'a') {
        ++layer;
        if (remembered != nullptr) remembered->hidden.push_back(clone(detach(x)));
      }
      SublayerOutputs outputs;
      if (sublayer.is_skipped(pass)) {
        outputs.y = skip(x, sublayer, inputs);
      } else {
        inputs.wants_weights = trace != nullptr;
        if (rows.defined() && may_drop_rows && !inputs.real.defined() && is_last_attention(i)) {
          inputs.attention.rows = std::exchange(rows, {});
        }
        if (sublayer.kind() == 'c' && call.context_dropout) {
          const Key key = pass.draw(sublayer.scope()["context_dropout"]);
          inputs.attention.allow = for_all_queries(call.context_dropout->next(key));
        }
        // A second run would append to the cache again.
        outputs = options.checkpoint && history.key_values.empty()
                      ? checkpointed(sublayers[i], x, pass, inputs)
                      : in_runs_of(shared.shared_by, sublayer, x, pass, std::move(inputs));
        shared.previous_scores = outputs.scores;
        if (dual.defined()) dual = dual + outputs.branch;
      }
      if (trace != nullptr) {
        trace->hidden.push_back(x);
        trace->attention.push_back(outputs.weights);
      }
      x = std::move(outputs.y);
    }
    if (trace != nullptr) trace->hidden.push_back(x);
    const auto wanted = [&](const Tensor& all) {
      return rows.defined() ? index_select(all, 1, rows) : all;
    };
    if (!final_norm) return wanted(x);
    if (!dual.defined()) return (*final_norm)(wanted(x));
    return wanted(x) + (*final_norm)(wanted(dual) * options.residual.dual_scale);
  }

  StackOptions options;
  bool causal;
  /// Whether any sublayer has a token shift, and any layer dropout.
  bool shifts = false;
  bool skips = false;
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
  if (options.residual.deepnorm) start_variants(*this);
}

const StackOptions& Stack::options() const& {
  require(layers_ != nullptr, "the module has been moved from");
  return layers_->options;
}

History Stack::history_before(const Tensor& x, const Pass& pass, const StackInputs& inputs) const {
  const StackOptions& o = options();
  const Cache* cache = inputs.cache;
  check_stream(x, o);
  const bool continues_cache = cache != nullptr && cache->history_;
  check_inputs(x, inputs, o,
               continues_cache ? cache->history_->length : check_memories(x, inputs, o));
  require(inputs.paged == nullptr || layers_->causal, "an Engine's step is for a Decoder");
  if (cache != nullptr) {
    require(layers_->causal, "a cache is for a Decoder, whose past does not depend on new tokens");
    require(!pass.is_training() || !layers_->skips,
            "a cache cannot be used while training with layer_dropout, which would leave gaps");
    require(
        !pass.is_training() || o.sublayers.context_dropout == 0,
        "a cache cannot be used while training with context_dropout, which draws for each call");
  }
  if (continues_cache) {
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
  remember(history, x, inputs);
  if (cache == nullptr) return history;
  if (layers_->shifts) history.shifted.resize(layers_->sublayers.size());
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
  const bool continues_cache = inputs.cache != nullptr && inputs.cache->history_;
  StackCall call = layers_->prepare(x, pass, inputs, continues_cache, history);
  Trace trace;
  Memories next;
  if (inputs.next_memories != nullptr && inputs.mask.defined()) next.mask = clone(inputs.mask);
  Tensor y =
      layers_->run(x, inputs.rows, pass, call, history, inputs.trace != nullptr ? &trace : nullptr,
                   inputs.next_memories != nullptr ? &next : nullptr);

  // Nothing of the caller's changes until here.
  if (inputs.cache != nullptr) {
    inputs.cache->history_ = std::make_shared<const History>(std::move(history));
  }
  if (inputs.trace != nullptr) *inputs.trace = std::move(trace);
  if (inputs.next_memories != nullptr) *inputs.next_memories = std::move(next);
  return y;
}

}  // namespace reel::nn
