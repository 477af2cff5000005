#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

Dim parameters_of(const nn::TransformerOptions& options) {
  return nn::Transformer(nn::Scope::root({.blank = true}), options).parameters().numel();
}

TEST_CASE("the presets have the paper's sizes and dropout") {
  const nn::TransformerOptions base = nn::transformer_base(40'960);
  const nn::TransformerOptions big = nn::transformer_big(37'000);
  CHECK(parameters_of(base) == 65'110'016);
  CHECK(parameters_of(big) == 214'245'376);
  CHECK((base.stack.heads == 8 && big.stack.heads == 16));
  CHECK((base.stack.branch_dropout == 0.1 && base.embedding_dropout == 0.1));
  CHECK((big.stack.branch_dropout == 0.3 && big.embedding_dropout == 0.3));
}

TEST_CASE("a Transformer of odd width is refused when it is made, unless it learns its positions") {
  const nn::StackOptions stack{.dim = 3, .depth = 1, .heads = 1};
  CHECK_REFUSED(parameters_of({.vocab = 5, .stack = stack}), "need an even dim, not 3");
  const nn::Transformer model(nn::Scope::root(), {.vocab = 5, .max_length = 2, .stack = stack});
  const Tensor ids = i64({1, 2}, {1, 2});
  CHECK(model(ids, ids, nn::Pass::inference()).shape() == Shape{1, 2, 5});
}

TEST_CASE("a Transformer's loss is the cross-entropy of its logits") {
  const nn::Transformer model(
      nn::Scope::root({.dtype = DType::f64}),
      {.vocab = 7, .stack = {.dim = 8, .depth = 1, .heads = 2, .branch_dropout = 0.2}});
  const Tensor source = randint(Key(1), {60, 4}, 0, 7);
  const Tensor target = randint(Key(2), {60, 9}, 0, 7);
  const Tensor labels = randint(Key(3), {60, 9}, 0, 7);
  const nn::TransformerMasks masks{.source = source != 0};
  const CrossEntropyOptions options{.ignore_index = 0, .label_smoothing = 0.1};
  const Tensor got = model.loss(source, target, labels, nn::Pass::training(Key(4)), masks, options);
  const Tensor want =
      cross_entropy(model(source, target, nn::Pass::training(Key(4)), masks), labels, options);
  CHECK_CLOSE(got, want, 1e-12);
  const Gradients ours = backward(got, model.parameters());
  const Gradients theirs = backward(want, model.parameters());
  for (const NamedTensor& entry : model.parameters()) {
    CHECK_CLOSE(ours[entry.tensor], theirs[entry.tensor], 1e-12);
  }
}

TEST_CASE("linear_cross_entropy holds a small part of the logits") {
  const Tensor x = variable(normal(Key(1), {4000, 4}));
  const Tensor weight = variable(normal(Key(2), {2000, 4}));
  const Tensor targets = randint(Key(3), {4000}, 0, 2000);
  const UseSettings one_thread({.threads = 1});
  release_cached_memory();
  const Dim before = memory_stats().live_bytes;
  backward(linear_cross_entropy(x, weight, targets), std::vector{x, weight});
  CHECK(memory_stats().peak_bytes - before < Dim{4000} * 2000 * 4 / 5);
}

TEST_CASE("linear_cross_entropy takes a bf16 weight, and gives 0 if every target is ignored") {
  const Tensor x = variable(normal(Key(1), {500, 6}));
  const Tensor weight = cast(normal(Key(2), {9, 6}), DType::bf16);
  const Tensor targets = randint(Key(3), {500}, 0, 9);
  const auto gradient = [&](const Tensor& loss) { return backward(loss, std::vector{x})[x]; };
  CHECK_CLOSE(gradient(linear_cross_entropy(x, weight, targets, {Reduction::sum})),
              gradient(cross_entropy(linear(x, weight), targets, {Reduction::sum})), 1e-5);
  const Tensor nothing = linear_cross_entropy(x, weight, full_like(targets, -100));
  CHECK(nothing.item<double>() == 0);
  CHECK_CLOSE(gradient(nothing), zeros_like(x), 0);
  CHECK_REFUSED(linear_cross_entropy(x, weight, targets + 1), "the targets");
  CHECK_REFUSED(linear_cross_entropy(x, transpose(weight), targets), "must end in 9");
  CHECK_REFUSED(linear_cross_entropy(x, weight, unsqueeze(targets, 0)), "must be [500]");
}

TEST_CASE("an average is summed in f64, and keeps the last of what is not floating") {
  Average average;
  for (const float value : {0x1p24F, 1.0F, 1.0F, -0x1p24F}) {
    average.add({{"w", f32({value, 3}), {"tied"}}, {"count", i64({static_cast<Dim>(value)})}});
  }
  const NamedTensors mean = average.mean();
  CHECK(same_bits(mean.at("tied"), f32({0.5, 3})));
  CHECK(same_bits(mean.at("count"), i64({-(Dim{1} << 24)})));
}

TEST_CASE("an average copies what it is given, and refuses a version of another model whole") {
  Average average;
  CHECK_REFUSED(average.mean(), "nothing has been added");
  const Tensor a = variable(f64({1}));
  average.add({{"a", a}, {"b", f32({2})}});
  assign(a, 7);
  CHECK_REFUSED(average.add({{"a", a}}), "this version lacks b");
  CHECK_REFUSED(average.add({{"a", a}, {"b", f32({1})}, {"c", a}}), "earlier versions lack c");
  CHECK_REFUSED(average.add({{"a", a}, {"b", f32({1, 2})}}), "b is f32 [2], but f32 [1]");
  average.add({{"a", a}, {"b", f32({4})}});
  CHECK(same_bits(average.mean().at("a"), f64({4})));
}

}  // namespace
}  // namespace reel::test
