#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pretrained/family.hpp"
#include "reel/nn/head.hpp"

// How transformers and PEFT say which head a model has.
namespace reel::nn::detail {

/// In the metadata of an adapter's weights, this has `head_text`. PEFT itself keeps no labels.
inline constexpr const char* head_key = "head";

/// The head of the config's class and labels. There is none if reel lacks that class's.
std::optional<Head> head_in(const Settings& config);

/// The config of the same model with this head.
Settings with_head(const Settings& config, const Family& family, const Head& head);

/// The head as a small config.
std::string head_text(const Head& head);

/// PEFT's task_type, which is empty if it has none for this task.
std::string_view peft_task(Task task);

/// The head that the adapter in `folder` was trained with, if it says. If it names no labels, it
/// has those of `stored` where they fit, and else numbered ones.
std::optional<Head> adapter_head(const std::string& folder, const std::optional<Head>& stored);

/// What PretrainedOptions::head makes of the head that is at hand.
Head chosen_head(const Head& request, const std::optional<Head>& at_hand);

/// Whether the two have the same logits.
bool same_outputs(const Head& a, const Head& b);

}  // namespace reel::nn::detail
