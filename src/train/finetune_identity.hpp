#pragma once

#include "train/finetune_rules.hpp"
#include "train/task_run.hpp"

// What tells one fine-tuning run from another.
namespace reel::detail {

/// The rules of the run with this identity, or today's if there is no run yet.
const FinetuneRules& finetune_rules_of(const std::optional<Metadata>& saved);

/// Everything that changes the result. `options` has its learning rate filled in, and `saved` is
/// the identity of the run in the folder, if any.
Metadata finetune_identity(const train::FinetuneOptions& options, const nn::Pretrained& pretrained,
                           const std::optional<nn::Lora>& lora,
                           const std::vector<train::TokenExample>& data,
                           const std::optional<Metadata>& saved);

/// The same for a task. `options` has its defaults filled in.
Metadata task_identity(const train::FinetuneOptions& options, const TaskJob& job,
                       const std::optional<nn::Lora>& lora);

std::string fingerprint_of_data(const std::vector<TaskExample>& data, const nn::Head& head);

/// Of its bytes, as what an image or a sound decodes to may differ between CPUs and libraries.
std::string fingerprint_of_file(const std::string& path);

}  // namespace reel::detail
