#include "reel/nn/stack.hpp"

#include "layers/checks.hpp"
#include "models/history.hpp"
#include "models/position_bias.hpp"
#include "models/stack_inputs.hpp"
#include "models/stack_options.hpp"
#include "models/sublayer.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/positions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// What the attention sublayers of one kind share during a call.
struct Lane {
  SublayerInputs inputs{};
  /// Whether each sublayer's scores are added to the next one's.
  bool carries = false;
  Tensor carried{};
  /// So many rows in a run attend to one row of keys.
  Dim shared_by = 1;

  SublayerInputs next() const {
    SublayerInputs result = inputs;
    Tensor& bias = result.attention.bias;
    if (carried.defined()) bias = bias.defined() ? carried + bias : carried;
    result.wants_scores = carries;
    return result;
  }
};

/// A mask of keys [batch, m] as [batch, 1, 1, m].
Tensor for_all_queries(const Tensor& mask) {
  return mask.defined() ? unsqueeze(unsqueeze(mask, 1), 1) : mask;
}

Tensor allowed_pairs(const Tensor& key_mask, const Tensor& allow) {
  if (!allow.defined()) return for_all_queries(key_mask);
  const Tensor pairs = allow.rank() == 3 ? unsqueeze(allow, 1) : allow;
  return key_mask.defined() ? pairs & for_all_queries(key_mask) : pairs;
}

std::function<Heads(Heads)> rotary_turn(const Tensor& positions, const StackOptions& o,
                                        DType dtype) {
  const Tensor for_all_heads = positions.rank() == 2 ? unsqueeze(positions, 1) : positions;
  const RotationOptions options{.base = o.rotary_base, .dtype = dtype, .scaling = o.rotary_scaling};
  return [turn = rotation(for_all_heads, o.rotary_dims, options)](const Heads& heads) {
    return Heads{rotary(heads.queries, turn), rotary(heads.keys, turn), heads.values};
  };
}

/// x, with a note that all which only this sublayer might have used was left out on purpose.
Tensor skip(const Tensor& x, const Sublayer& sublayer, const SublayerInputs& inputs) {
  NamedTensors unused = sublayer.parameters();
  if (inputs.context.defined()) unused.add({"context", inputs.context});
  if (inputs.attention.bias.defined()) unused.add({"position_bias", inputs.attention.bias});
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
      : options(resolved(given, is_causal)), causal(is_causal) {
    if (options.positions == Positions::alibi || options.positions == Positions::relative) {
      position_bias.emplace(scope, options, causal);
    }
    for (const char kind : sublayer_order(options)) {
      const Scope place = scope["layers"][std::ssize(sublayers)];
      sublayers.push_back(std::make_shared<const Sublayer>(place, kind, options));
    }
    if (options.norm_position != NormPosition::post) {
      final_norm.emplace(scope["final_norm"], options);
    }
  }

  /// For a history that already ends with x's tokens.
  AttentionInputs self_attention(const Tensor& x, const StackInputs& inputs,
                                 const History& history) const {
    AttentionInputs attention{.allow = allowed_pairs(history.mask, inputs.allow),
                              .causal = causal,
                              .window = options.window};
    if (options.positions == Positions::rotary) {
      attention.process_heads = rotary_turn(token_positions(x, inputs), options, x.dtype());
    } else if (position_bias) {
      const Tensor keys =
          history.positions.defined() ? history.positions : arange(0, history.length, x.device());
      attention.bias = (*position_bias)(token_positions(x, inputs), keys);
    }
    return attention;
  }

  Tensor run(Tensor x, const Pass& pass, Lane& self, Lane& cross, std::vector<KeyValues>& cache,
             Trace* trace) const {
    Lane feed_forward;
    auto window = options.windows.begin();
    for (std::size_t i = 0; i < sublayers.size(); ++i) {
      const Sublayer& sublayer = *sublayers[i];
      Lane& lane = sublayer.kind() == 'a' ? self : sublayer.kind() == 'c' ? cross : feed_forward;
      if (&lane == &self && !options.windows.empty()) self.inputs.attention.window = *window++;
      SublayerOutputs outputs;
      if (sublayer.is_skipped(pass)) {
        outputs.y = skip(x, sublayer, lane.inputs);
      } else {
        SublayerInputs inputs = lane.next();
        inputs.wants_weights = trace != nullptr;
        if (!cache.empty()) inputs.attention.cache = &cache[i];
        // A second run would append to the cache again.
        outputs = options.checkpoint && cache.empty()
                      ? checkpointed(sublayers[i], x, pass, inputs)
                      : in_runs_of(lane.shared_by, sublayer, x, pass, inputs);
        lane.carried = outputs.scores;
      }
      if (trace != nullptr) {
        trace->hidden.push_back(x);
        trace->attention.push_back(outputs.weights);
      }
      x = std::move(outputs.y);
    }
    if (trace != nullptr) trace->hidden.push_back(x);
    return final_norm ? (*final_norm)(x) : x;
  }

  StackOptions options;
  bool causal;
  std::optional<PositionBias> position_bias;
  /// Shared with the tape, whose checkpoints may outlive the stack.
  std::vector<std::shared_ptr<const Sublayer>> sublayers;
  std::optional<StackNorm> final_norm;
};

Stack::Stack(const Scope& scope, const StackOptions& options, bool causal, Where where)
    : Module(scope, causal ? "Decoder" : "Encoder") {
  const Frame frame = enter(where);
  layers_ = std::make_shared<const Layers>(scope, options, causal);
}

const StackOptions& Stack::options() const {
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
  Lane self{.inputs = {.attention = layers_->self_attention(x, inputs, history), .real = real},
            .carries = options().residual_attn};
  Lane cross{.inputs = {.attention = {.allow = for_all_queries(history.context_mask)},
                        .context = context_is_cached ? Tensor() : inputs.context,
                        .real = real},
             .carries = options().cross_residual_attn,
             .shared_by = history.rows_per_context};
  Trace trace;
  Tensor y = layers_->run(x, pass, self, cross, history.key_values,
                          inputs.trace != nullptr ? &trace : nullptr);

  // Nothing of the caller's changes until here.
  if (inputs.cache != nullptr) {
    inputs.cache->history_ = std::make_shared<const History>(std::move(history));
  }
  if (inputs.trace != nullptr) *inputs.trace = std::move(trace);
  return y;
}

}  // namespace reel::nn
