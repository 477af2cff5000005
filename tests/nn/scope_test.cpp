#include <optional>

#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

struct Tagger : nn::Module {
  nn::Embedding tokens;
  nn::FeedForward mix;
  nn::Linear head;
  Tensor steps;

  explicit Tagger(const nn::Scope& scope)
      : Module(scope, "Tagger"),
        tokens(scope["tokens"], 300, 4),
        mix(scope["mix"], 4, 6),
        head(scope["head"], 4, 300, {.bias = false, .tied_weight = tokens.weight()}),
        steps(scope.buffer("steps", i64({3}))) {}

  Tensor operator()(const Tensor& ids) const { return head(mix(tokens(ids), inference)); }
};

const Names tagger_parameters{"tokens.weight", "mix.up.weight", "mix.up.bias", "mix.down.weight",
                              "mix.down.bias"};

TEST_CASE("parameters are listed in the order of their making, relative to the module") {
  const nn::Scope root = new_root();
  const Tagger model(root["models"][3]);
  const nn::Linear neighbour(root["models"][30], 2, 2);
  CHECK(names_of(model.parameters()) == tagger_parameters);
  CHECK(model.mix.scope().path() == "models.3.mix");
  CHECK(root.parameters().at("models.3.tokens.weight").is(model.tokens.weight()));
  CHECK(root.parameters().size() == 7);
}

TEST_CASE("a tied weight is one parameter with two names, and gets both gradients") {
  const Tagger model(new_root());
  CHECK(model.parameters().begin()->aliases == Names{"head.weight"});
  CHECK(model.parameters().numel() == 1200 + 30 + 28);
  CHECK(names_of(model.head.parameters()) == Names{"weight"});

  const Tensor ids = i64({1, 2});
  const Tensor as_table = variable(model.tokens.weight());
  const Tensor as_head = variable(model.tokens.weight());
  const Tensor untied = linear(model.mix(embedding(ids, as_table), inference), as_head);
  const Gradients parts = backward(probe_loss(untied), std::vector{as_table, as_head});
  CHECK_CLOSE(backward(probe_loss(model(ids)), model.parameters())[model.head.weight()],
              parts[as_table] + parts[as_head], 1e-12);
}

TEST_CASE("only a parameter of the same tree and the right shape can be tied") {
  const nn::Scope root = new_root();
  const Tagger model(root);
  CHECK_REFUSED(new_root().tie("w", model.tokens.weight()), "same tree");
  CHECK_REFUSED(root.tie("w", model.steps), "same tree");
  CHECK_REFUSED(nn::Linear(root["x"], 300, 4, {.tied_weight = model.tokens.weight()}), "[4, 300]");
}

TEST_CASE("a buffer is a copy that is saved but not trained") {
  const nn::Scope root = new_root();
  const Tensor source = variable(f64({1, 2}));
  const Tensor buffer = root.buffer("mean", source);
  assign(source, 0);
  CHECK_CLOSE(root.state().at("mean"), f64({1, 2}), 0);
  CHECK_FALSE(buffer.requires_grad());
  CHECK(root.parameters().empty());
}

TEST_CASE("modules keep their parameters when moved, and free their names when destroyed") {
  const nn::Scope root = new_root();
  const Tensor ids = i64({5, 7});
  std::vector<Tagger> models;
  models.emplace_back(root[0]);
  const Tensor before = models[0](ids);
  for (Dim i = 1; i < 5; ++i) models.emplace_back(root[i]);
  CHECK(same_bits(models[0](ids), before));
  CHECK(names_of(models[0].parameters()) == tagger_parameters);
  CHECK(root.state().size() == 5 * 6);

  CHECK_REFUSED(Tagger(root[4]), "'4.tokens.weight' is taken");
  CHECK(root.state().size() == 5 * 6);
  models.pop_back();
  CHECK(root.state().size() == 4 * 6);
  CHECK(Tagger(root[4]).state().size() == 6);
}

TEST_CASE("a dropped model returns its memory, even while its root lives") {
  const nn::Scope root = new_root();
  const Dim before = memory_stats().live_bytes;
  std::optional<Tagger> model(root);
  CHECK(memory_stats().live_bytes > before);
  model.reset();
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("a constructor that throws leaves nothing in the tree") {
  const nn::Scope root = new_root();
  CHECK_REFUSED(nn::FeedForward(root["f"], 4, 6, {.dropout = 2}), "[0, 1]");
  CHECK(root.state().empty());
}

TEST_CASE("initial values depend on the seed and the path alone") {
  const nn::Scope crowded = new_root(5);
  const nn::Linear other(crowded["other"], 3, 3);
  const nn::Linear layer(crowded["layer"], 3, 3);
  CHECK(same_bits(layer.weight(), nn::Linear(new_root(5)["layer"], 3, 3).weight()));
  CHECK_FALSE(same_bits(layer.weight(), other.weight()));
  CHECK_FALSE(same_bits(layer.weight(), nn::Linear(new_root(6)["layer"], 3, 3).weight()));
  const nn::Linear single(nn::Scope::root({.seed = 5})["layer"], 3, 3);
  CHECK(single.weight().dtype() == DType::f32);
  CHECK_CLOSE(single.weight(), layer.weight(), 1e-6);
}

TEST_CASE("a parameter frozen by pattern gets no gradient until it is unfrozen") {
  Tagger model(new_root());
  const auto trained = [&] {
    const Gradients gradients = backward(probe_loss(model(i64({1}))), model.parameters());
    return names_of(model.parameters().filter(
        [&](const NamedTensor& entry) { return gradients.contains(entry.tensor); }));
  };
  model.freeze("mix.*.weight");
  model.freeze("head.*");
  CHECK(trained() == Names{"mix.up.bias", "mix.down.bias"});
  model.unfreeze();
  CHECK(trained() == tagger_parameters);
  CHECK_REFUSED(model.freeze("mix"), "no parameter matches 'mix'");
}

TEST_CASE("initialize changes the matching parameters, all or none") {
  Tagger model(new_root());
  const Tensor table = clone(detach(model.tokens.weight()));
  model.initialize("*.bias", nn::init::constant(3));
  CHECK_CLOSE(model.parameters().at("mix.down.bias"), f64({3, 3, 3, 3}), 0);
  CHECK(same_bits(model.tokens.weight(), table));

  CHECK_REFUSED(model.initialize("*.bias", nn::init::values(zeros({6}))), "'mix.down.bias'");
  CHECK_CLOSE(model.parameters().at("mix.up.bias"), full({6}, 3), 0);

  model.tokens.initialize("weight", nn::init::normal(2));
  CHECK_CLOSE(model.tokens.weight(), 2 * table, 1e-15);
}

TEST_CASE("bad names, dtypes and initializers are refused") {
  const nn::Scope root = new_root();
  const nn::Initializer one = nn::init::constant(1);
  CHECK_REFUSED(root.parameter("", {1}, one), "empty part");
  CHECK_REFUSED(root["a"][""].parameter("w", {1}, one), "empty part");
  CHECK_REFUSED(root.parameter("w*", {1}, one), "patterns");
  CHECK_REFUSED(root.parameter("w", {1}, nullptr), "is empty");
  CHECK_REFUSED(root.parameter("w", {1}, nn::init::normal(-1)), "deviation");
  CHECK_REFUSED(root.parameter("w", {3}, nn::init::glorot_uniform()), "[out, in");
  CHECK_REFUSED(nn::Scope::root({.dtype = DType::i64}), "floating");
  CHECK(root.state().empty());
}

TEST_CASE("tree lists each module under its parent, with its parameter count") {
  const Tagger model(new_root()["model"]);
  const nn::Dense late(model.scope()["mix"]["extra"][0], 1, 1);
  CHECK(model.tree() ==
        "Tagger                1,260\n"
        "  tokens: Embedding   1,200\n"
        "  mix: FeedForward       60\n"
        "    up: Linear           30\n"
        "    dropout: Dropout      0\n"
        "    down: Linear         28\n"
        "    extra.0: Dense        2\n"
        "  head: Linear        1,200\n");
}

TEST_CASE("an error gives the user's line and the innermost module's path") {
  const nn::Scope root = new_root();
  const auto at = [](int line) { return "scope_test.cpp:" + std::to_string(line) + ": "; };
  const nn::FeedForward layer(root["block"], 4, 6);
  const Tensor x = noise({2, 5});
  CHECK_REFUSED(layer(x, inference), at(__LINE__) + "linear (block.up): input [2, 5]");
  CHECK_REFUSED(nn::FeedForward(root["f"], 4, 0), at(__LINE__) + "Linear (f.up): out must be");
  CHECK_REFUSED(nn::MultiheadAttention(root["a"], 4, 0), at(__LINE__) + "MultiheadAttention (a)");
  const nn::StackOptions odd = small_stack([](auto& o) { o.kv_heads = 3; });
  const std::string inner = "MultiheadAttention (decoder.layers.0.attention): kv_heads 3";
  CHECK_REFUSED(nn::LanguageModel(root, {.vocab = 3, .decoder = odd}), at(__LINE__) + inner);
}

}  // namespace
}  // namespace reel::test
