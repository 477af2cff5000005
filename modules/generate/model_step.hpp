#pragma once

#include <span>

#include "generate/page_store.hpp"
#include "reel/nn/engine.hpp"

// One call of the model, on tokens of several texts.
namespace reel::nn::detail {

struct SteppedModel {
  const Module* module;
  StepFunction step;
  /// The most positions, or 0 for no limit.
  Dim max_length = 0;
  /// reel's own models can show their layers on none.
  Dim probe_tokens = 1;
  /// xPos magnifies keys beyond the range of f16.
  bool has_large_keys = false;
};

/// What a first call of the model has shown.
struct ModelFacts {
  Dim vocab = 0;
  DType dtype = DType::f32;
  std::vector<CachedLayer> layers{};
  /// See PagedStep::text_lengths. With no such positions, the threshold is 0.
  Dim length_threshold = 0;
  bool rereads = false;
};

/// `context` is like the requests', or is not defined.
ModelFacts probe(const SteppedModel& model, const Tensor& context);

/// The tokens of one text in a step, for which its pages are ready.
struct StepPart {
  const PageStore::Text* cached;
  std::span<const Dim> tokens;
  /// Logits are wanted after so many of the last.
  Dim outputs = 0;
  /// The text's length when it was first read.
  Dim read_length = 0;
  const Tensor* context = nullptr;
  /// The context's keys and values are not in its pages yet.
  bool is_context_new = false;
};

/// Returns the logits [outputs of all parts, vocab].
Tensor run_step(const SteppedModel& model, const ModelFacts& facts, const PageStore& store,
                const std::vector<StepPart>& parts);

}  // namespace reel::nn::detail
