#pragma once

#include <span>
#include <string>
#include <vector>

#include "model.hpp"

namespace example {

/// Tokens, of which those from `first_target` on are to be predicted.
struct Example {
  std::vector<Dim> ids{};
  Dim first_target = 1;

  Dim targets() const { return std::ssize(ids) - first_target; }
};

/// A run goes on under the rules that it started with.
enum class Rules { v1, current };

/// Plain text gives consecutive windows, which share their edges so that every token but the first
/// is a target once. JSON Lines gives an example for each prompt and completion.
/// With a `context` of 0, a window has `usual_window` tokens and an example as many as fit the
/// model.
std::vector<Example> read_examples(const std::string& path, const Model& model, Dim context,
                                   Dim usual_window, Rules rules = Rules::current);

Dim count_targets(std::span<const Example> examples);

/// The summed loss of the examples' targets, as one batch.
Tensor summed_loss(const nn::LanguageModel& model, std::span<const Example> examples,
                   const nn::Pass& pass);

/// The mean loss of a target.
double evaluate(const nn::LanguageModel& model, const std::vector<Example>& examples);

}  // namespace example
