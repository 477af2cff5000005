#include "recipe.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/fields.hpp"

namespace example {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, merges, max_length, depth, dim, ff_dim, heads, head_dim,
                                   value_head_dim, dropout, smoothing, learned_positions,
                                   batches_per_step, batch_tokens, learning_rate, warmup, adam_eps,
                                   steps, patience, averaged_epochs, beam, alpha, power_penalty)

namespace {

using nlohmann::json;

/// Transformer-Tiny of Wu et al., "Good for Misconceived Reasons", 2021.
constexpr Recipe tiny{.merges = 10'000,
                      .depth = 4,
                      .dim = 128,
                      .ff_dim = 256,
                      .heads = 4,
                      .dropout = 0.3,
                      .batches_per_step = 8,
                      .learning_rate = 5e-3,
                      .warmup = 2000,
                      .adam_eps = 1e-8,
                      .steps = 8000,
                      .averaged_epochs = 10,
                      .beam = 5,
                      .alpha = 1,
                      .power_penalty = true};

constexpr Recipe dates{.merges = 150,
                       .depth = 2,
                       .dim = 64,
                       .ff_dim = 128,
                       .heads = 4,
                       .batch_tokens = 512,
                       .learning_rate = 4e-3,
                       .warmup = 100,
                       .steps = 800,
                       .averaged_epochs = 3};

Recipe paper(const nn::TransformerOptions& model, Dim steps, Dim averaged_epochs) {
  return {.merges = 37'000,
          .depth = model.stack.depth,
          .dim = model.stack.dim,
          .ff_dim = 4 * model.stack.dim,
          .heads = model.stack.heads,
          .dropout = model.embedding_dropout,
          .batches_per_step = 12,
          .batch_tokens = 2048,
          .warmup = 4000,
          .steps = steps,
          .averaged_epochs = averaged_epochs};
}

}  // namespace

Recipe preset_recipe(const std::string& name) {
  if (name == "base") return paper(nn::transformer_base(1), 100'000, 5);
  if (name == "big") return paper(nn::transformer_big(1), 300'000, 20);
  return name == "tiny" ? tiny : dates;
}

nn::TransformerOptions model_options(const Recipe& recipe, Dim vocab) {
  return {.vocab = vocab,
          .max_length = recipe.learned_positions ? recipe.max_length : 0,
          .stack = {.dim = recipe.dim,
                    .depth = recipe.depth,
                    .heads = recipe.heads,
                    .head_dim = recipe.head_dim,
                    .value_head_dim = recipe.value_head_dim,
                    .attention_bias = true,
                    .ff_dim = recipe.ff_dim,
                    .branch_dropout = recipe.dropout},
          .embedding_dropout = recipe.dropout};
}

optim::AdamOptions adam_options(const Recipe& recipe) {
  const double papers_rate = 1 / std::sqrt(static_cast<double>(recipe.dim * recipe.warmup));
  return {.learning_rate = recipe.learning_rate > 0 ? recipe.learning_rate : papers_rate,
          .beta2 = 0.98,
          .eps = recipe.adam_eps};
}

reel::Metadata to_metadata(const Recipe& recipe) {
  reel::Metadata metadata;
  for (const auto& [name, value] : json(recipe).get<json::object_t>())
    metadata[name] = value.dump();
  return metadata;
}

Recipe load_recipe(const std::string& weights) {
  json fields;
  for (const auto& [name, value] : reel::load_metadata(weights)) {
    fields[name] = json::parse(value, nullptr, false);
  }
  const auto recipe = from_fields<Recipe>(fields);
  if (!recipe)
    reel::fail(fmt::format("{} does not hold the recipe that `translate train` saves", weights));
  if (recipe->max_length >= 2 && recipe->beam <= widest_beam) return *recipe;
  reel::fail(fmt::format("{} has a max_length under 2, or a beam over {}", weights, widest_beam));
}

}  // namespace example
