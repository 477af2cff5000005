#include "support/checks.hpp"

namespace reel::test {
namespace {

const nn::LanguageModelOptions small_backbone{
    .vocab = 7, .decoder = {.dim = 4, .depth = 1, .heads = 2}, .padding_index = 2};

struct Scorer : nn::Module {
  nn::LanguageModel backbone;
  nn::Linear score;
  Tensor count;

  explicit Scorer(const nn::Scope& scope)
      : Module(scope),
        backbone(scope["backbone"], small_backbone),
        score(scope["score"], 4, 3),
        count(scope.buffer("count", i64({0}))) {
    initialize("*.weight", nn::init::normal(0.5));
  }
};

TEST_CASE("a scope takes its source's own memory, and draws what that lacks as usual") {
  const nn::LanguageModel trained(nn::Scope::root({.seed = 5}), small_backbone);
  CHECK(all(select(trained.parameters().at("tokens.weight"), 0, 2) == 0).item<bool>());
  NamedTensors stored{{"count", i64({9})}};
  stored.add_all(trained.parameters(), "backbone.");
  for (const NamedTensor& entry : trained.parameters()) assign(entry.tensor, 3);

  const nn::Scope root = nn::Scope::root({.seed = 1, .source = nn::fetch_from(stored)});
  Scorer model(root);
  CHECK(root.is_fetched("backbone.head.weight"));
  const NamedTensors lacking = root.end_source();
  CHECK(lacking.size() == 2);
  const Scorer drawn(nn::Scope::root({.seed = 1}));
  for (const NamedTensor& entry : lacking) {
    CHECK(same_bits(entry.tensor, drawn.parameters().at(entry.name)));
  }
  CHECK(model.count.item<Dim>() == 9);
  for (const NamedTensor& entry : model.backbone.parameters()) {
    CHECK(entry.tensor.requires_grad());
    CHECK(all(entry.tensor == 3).item<bool>());
  }

  model.initialize("backbone.tokens.weight", nn::init::constant(4));
  CHECK(all(stored.at("backbone.tokens.weight") == 4).item<bool>());
}

TEST_CASE("a source's values are converted between floating dtypes, and must have the shape") {
  const auto layer_from = [](const Tensor& weight) {
    return nn::Linear(nn::Scope::root({.source = nn::fetch_from({{"weight", weight}})}), 2, 1);
  };
  CHECK(same_bits(layer_from(f64({1, 2}, {1, 2})).weight(), f32({1, 2}, {1, 2})));
  CHECK_REFUSED(layer_from(ones({2, 1})), "'weight' has shape [1, 2], but its source has [2, 1]");
  CHECK_REFUSED(layer_from(i64({1, 2}, {1, 2})), "'weight' is f32, but its source has i64");
}

}  // namespace
}  // namespace reel::test
