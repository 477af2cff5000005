#include "generate/model_step.hpp"

#include <utility>

#include "generate/tokens.hpp"
#include "layers/checks.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

Tensor list_on(Device device, const Tokens& numbers) {
  return to_device(from_values(numbers, {std::ssize(numbers)}), device);
}

CachedLayer layer_of(const Tensor& q, const Tensor& k, const Tensor& v,
                     const PagedAttentionOptions& options) {
  for (const Tensor* x : {&q, &k, &v}) {
    require(x->rank() == 4 && x->size(0) == 1,
            "in an Engine's step, heads are [1, heads, tokens, width], not {}", x->shape());
  }
  // Scores that go on to another layer cover every key.
  const bool needs_all = options.scores != nullptr || options.bias.defined() || !options.causal;
  return {k.size(1), k.size(3), v.size(3), !options.causal, needs_all ? 0 : options.window};
}

Tensor checked_logits(const Tensor& logits, Dim outputs) {
  require(logits.defined(), "the step function returned no logits");
  require(
      is_floating(logits.dtype()) && !is_storage_only(logits.dtype()) && logits.rank() == 3 &&
          logits.shape().first(2) == Shape{1, outputs} && logits.size(2) > 0,
      "the step function must return floating logits [1, {}, vocab], for inputs.rows, not {} {}",
      outputs, logits.dtype(), logits.shape());
  return squeeze(logits, 0);
}

/// Notes each layer, and attends to nothing.
class Probe final : public PagedStep {
 public:
  Probe(Dim tokens, Device device) : tokens_(tokens), device_(device) {}

  Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v,
                const PagedAttentionOptions& options) override {
    facts.layers.push_back(layer_of(q, k, v, options));
    facts.dtype = q.dtype();
    if (options.scores != nullptr) *options.scores = zeros({q.size(1), tokens_, 1}, q.options());
    return zeros({1, q.size(1), tokens_, v.size(3)}, q.options());
  }
  Dim longest() const override { return 1; }
  Tensor text_lengths(Dim threshold, bool rereads) override {
    facts.length_threshold = threshold;
    facts.rereads = facts.rereads || rereads;
    return ones({tokens_}, {DType::i64, device_});
  }

  ModelFacts facts;

 private:
  Dim tokens_;
  Device device_;
};

class Step final : public PagedStep {
 public:
  Step(const PageStore& store, const std::vector<StepPart>& parts, Device device)
      : store_(store), parts_(parts), device_(device), tables_(store.group_count()) {}

  Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v,
                const PagedAttentionOptions& options) override {
    const Dim layer = layers_++;
    require(
        layer < std::ssize(store_.layers()) && store_.layers()[layer] == layer_of(q, k, v, options),
        "the model's attention layers are not those of its first step");
    const Tables& tables = tables_for(layer);
    const PageTable& written = tables.of_new_contexts ? *tables.of_new_contexts : tables.of_queries;
    write_pages(store_.keys(layer), squeeze(k, 0), written);
    write_pages(store_.values(layer), squeeze(v, 0), written);
    return unsqueeze(paged_attention(squeeze(q, 0), store_.keys(layer), store_.values(layer),
                                     tables.of_queries, options),
                     0);
  }

  Dim longest() const override {
    Dim length = 0;
    for (const StepPart& part : parts_) {
      length = std::max(length, part.cached->length + std::ssize(part.tokens));
    }
    return length;
  }

  Tensor text_lengths(Dim /*threshold*/, bool /*rereads*/) override {
    Tokens lengths;
    for (const StepPart& part : parts_) {
      for (Dim i = 1; i <= std::ssize(part.tokens); ++i) {
        lengths.push_back(std::max(part.cached->length + i, part.read_length));
      }
    }
    return list_on(device_, lengths);
  }

  bool has_run_every_layer() const { return layers_ == std::ssize(store_.layers()); }

 private:
  struct Tables {
    PageTable of_queries;
    std::optional<PageTable> of_new_contexts{};
  };

  const Tables& tables_for(Dim layer) {
    const Dim group = store_.group_of(layer);
    std::optional<Tables>& tables = tables_[group];
    if (tables) return *tables;
    const bool is_context = store_.layers()[layer].is_context;
    std::vector<PagedSequence> all, fresh;
    const Tensor* last_context = nullptr;
    for (const StepPart& part : parts_) {
      const Dim count = std::ssize(part.tokens);
      // Beams read their context together.
      if (is_context && std::exchange(last_context, part.context) == part.context &&
          !part.is_context_new) {
        all.back().count += count;
        continue;
      }
      const Dim length = is_context ? part.context->size(0) : part.cached->length + count;
      all.push_back({count, length, PageStore::places(*part.cached, group, length)});
      if (is_context && part.is_context_new) fresh.push_back({length, length, all.back().pages});
    }
    tables = Tables{PageTable(std::move(all), device_)};
    if (is_context) tables->of_new_contexts.emplace(std::move(fresh), device_);
    return *tables;
  }

  const PageStore& store_;
  const std::vector<StepPart>& parts_;
  Device device_;
  std::vector<std::optional<Tables>> tables_;
  Dim layers_ = 0;
};

}  // namespace

ModelFacts probe(const SteppedModel& model, const Tensor& context) {
  const Device device = device_of(*model.module);
  const Dim n = model.probe_tokens;
  Probe step(n, device);
  const Tensor first = zeros({n}, {DType::i64, device});
  const Tensor logits = model.step(
      unsqueeze(first, 0),
      {.positions = first,
       .context = context.defined() ? zeros({1, n, context.size(1)}, context.options()) : Tensor(),
       .rows = first,
       .paged = &step});
  step.facts.vocab = checked_logits(logits, n).size(1);
  return step.facts;
}

Tensor run_step(const SteppedModel& model, const ModelFacts& facts, const PageStore& store,
                const std::vector<StepPart>& parts) {
  Tokens ids, positions, rows;
  std::vector<Tensor> contexts;
  for (const StepPart& part : parts) {
    for (Dim i = 0; i < std::ssize(part.tokens); ++i) {
      if (i >= std::ssize(part.tokens) - part.outputs) rows.push_back(std::ssize(ids));
      ids.push_back(part.tokens[i]);
      positions.push_back(part.cached->length + i);
    }
    if (part.context->defined() && (part.is_context_new || contexts.empty())) {
      contexts.push_back(
          slice(*part.context, 0, 0, part.is_context_new ? part.context->size(0) : 0));
    }
  }
  const Device device = device_of(*model.module);
  Step step(store, parts, device);
  const Tensor all =
      model.step(unsqueeze(list_on(device, ids), 0),
                 {.positions = list_on(device, positions),
                  .context = contexts.empty() ? Tensor() : unsqueeze(concat(contexts, 0), 0),
                  .rows = list_on(device, rows),
                  .paged = &step});
  Tensor logits = checked_logits(all, std::ssize(rows));
  require(step.has_run_every_layer() && logits.size(1) == facts.vocab,
          "the model's layers or its vocabulary are not those of its first step");
  return logits;
}

}  // namespace reel::nn::detail
