#pragma once

#include "reel/train/finetune.hpp"

// Fine-tuning, for each kind of model. `finetune` has checked what they all share, and `stored`
// describes the model as its files have it.
namespace reel::detail {

using Finetuner = train::FinetuneResult(const std::string& model, const nn::PretrainedInfo& stored,
                                        const std::string& out,
                                        const train::FinetuneOptions& options);

Finetuner finetune_on_tokens;
Finetuner finetune_on_texts;
Finetuner finetune_on_images;
Finetuner finetune_on_speech;

}  // namespace reel::detail
