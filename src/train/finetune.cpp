#include <algorithm>
#include <array>
#include <cmath>

#include "core/require.hpp"
#include "train/finetune_identity.hpp"
#include "train/finetune_kinds.hpp"
#include "train/steps.hpp"

namespace reel::train {

using namespace reel::detail;

namespace {

struct KindOfTuning {
  nn::ModelKind kind;
  /// Null if it needs a task, or takes none.
  Finetuner* without_task;
  Finetuner* with_task;
};

constexpr auto kinds_of_tuning = std::to_array<KindOfTuning>({
    {nn::ModelKind::language_model, finetune_on_tokens, nullptr},
    {nn::ModelKind::text_encoder, nullptr, finetune_on_texts},
    // An encoder-decoder's family may have a classifier.
    {nn::ModelKind::transformer, finetune_on_tokens, finetune_on_texts},
    {nn::ModelKind::image_encoder, finetune_on_images, finetune_on_images},
    {nn::ModelKind::speech_transformer, finetune_on_speech, nullptr},
});

void check_finetune_options(const FinetuneOptions& o) {
  require(!o.data.empty(), "there is no file of data");
  for (const auto& [name, size] : {std::pair("epochs", o.epochs),
                                   {"steps", o.steps},
                                   {"batch", o.batch},
                                   {"batches_per_step", o.batches_per_step}}) {
    require(size >= 0 && size <= 1'000'000'000, "{} must be from 0 to 10^9, not {}", name, size);
  }
  require(o.epochs == 0 || o.steps == 0, "give epochs or steps, not both");
  require(o.hold_out == 0 || o.validation.empty(), "give validation or hold_out, not both");
  require(std::isfinite(o.learning_rate) && o.learning_rate >= 0,
          "learning_rate must be finite and at least 0, not {}", o.learning_rate);
  require(o.lora || !is_storage_only(o.model.dtype), "{} weights are frozen, so they need lora",
          o.model.dtype);
  require(!o.problem || o.task == nn::Task::classify,
          "only the task classify has a problem to choose");
}

}  // namespace

FinetuneResult finetune(const std::string& model, const std::string& out,
                        const FinetuneOptions& options, Where where) {
  const Frame frame("finetune", where);
  check_finetune_options(options);
  require_run_folder(out, saved_names(options.lora.has_value()));
  FinetuneOptions own = options;
  own.model.rules.v1 = finetune_rules_of(saved_identity(out)).v1_settings;
  const nn::PretrainedInfo stored = nn::Pretrained::inspect(model, own.model);
  const KindOfTuning& row = *std::ranges::find(kinds_of_tuning, stored.kind, &KindOfTuning::kind);
  Finetuner* tune = options.task ? row.with_task : row.without_task;
  require(tune != nullptr, "{} is {}, which {}", stored.family, to_string(stored.kind),
          options.task ? "takes no task; a task needs an encoder such as BERT"
                       : "needs a task: classify, tag, embed or mask");
  require(tune == finetune_on_tokens || options.batches_per_step <= 1,
          "{} takes one batch in a step; give a larger batch", to_string(stored.kind));
  return tune(model, stored, out, own);
}

}  // namespace reel::train
