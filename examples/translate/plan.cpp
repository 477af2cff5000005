#include "plan.hpp"

#include "program.hpp"

namespace example {

using reel::TokenBatch;
using reel::TokenBatches;

Share share_of_step(TokenBatches& data, Dim step, Dim steps_per_epoch) {
  Share share;
  const auto start = [&](Dim of) { return of * data.per_epoch() / steps_per_epoch; };
  for (Dim position = start(step); position < start(step + 1); ++position) {
    const TokenBatch& batch = share.batches.emplace_back(data.at(position));
    const Tensor real = cast(batch.sides[1].mask, reel::DType::f64);
    share.tokens += (sum(real) - real.size(0)).item<double>();
  }
  return share;
}

Plan make_plan(const Translator& translator, const Corpora& corpora, const TrainFlags& flags) {
  const Recipe& recipe = translator.recipe;
  const Key key = Key(flags.run.seed).fold("batches");
  const auto training = encode_pairs(corpora.training, translator);
  const auto validation = encode_pairs(corpora.validation, translator);
  TokenBatches validation_batches(key, validation, recipe.batch_tokens, {.id = pad_token});

  Plan plan{TokenBatches(key, training, recipe.batch_tokens, {.id = pad_token}),
            share_of_step(validation_batches, 0, 1)};
  plan.steps_per_epoch = 1 + (plan.data.per_epoch() - 1) / recipe.batches_per_step;
  plan.steps = flags.epochs > 0 ? flags.epochs * plan.steps_per_epoch : recipe.steps;
  for (const std::vector<Dim>& target : training[1]) plan.tokens_per_step += std::ssize(target) - 1;
  plan.tokens_per_step /= plan.steps_per_epoch;
  plan.identity = to_metadata(recipe);
  plan.identity["steps"] = std::to_string(plan.steps);
  plan.identity["--seed"] = std::to_string(flags.run.seed);
  plan.identity["--precision"] = program::precision_in_use();
  plan.identity["the training pairs"] = fingerprint(training);
  plan.identity["the validation pairs"] = fingerprint(validation);
  Lines parts;
  for (const Corpus* corpus : {&corpora.training, &corpora.validation}) {
    for (Lines side : {corpus->source, corpus->target}) {
      for (std::string& line : side) line = squeezed(line);
      parts.push_back(train::fingerprint(side));
    }
  }
  plan.identity[all_data_key] = train::fingerprint(parts);
  return plan;
}

}  // namespace example
