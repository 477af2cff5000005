#include "support/checks.hpp"

namespace reel::test {
namespace {

TEST_CASE("an accessor of a temporary module gives a value that outlives it") {
  const nn::Scope root = nn::Scope::root();
  static_assert(!std::is_reference_v<decltype(nn::Linear(root, 2, 3).weight())>);
  static_assert(!std::is_reference_v<decltype(nn::Linear(root, 2, 3).scope().path())>);
  const Tensor& weight = nn::Linear(root["a"], 2, 3).weight();
  const std::string& path = root["a"]["b"].path();
  const nn::StackOptions& options =
      nn::Decoder(root["c"], {.dim = 4, .depth = 1, .heads = 2}).options();
  const Shape& shape = nn::Sequential(root["d"], {2}, {nn::dense(5)}).output_shape();
  CHECK(weight.shape() == Shape{3, 2});
  CHECK(path == "a.b");
  CHECK(options.head_dim == 2);
  CHECK(shape == Shape{5});
}

// NOLINTBEGIN(bugprone-use-after-move, performance-move-const-arg)
TEST_CASE("a pass that has been moved from still trains, and a cache starts again") {
  nn::Pass pass = nn::Pass::training(Key(1));
  const nn::Pass other = std::move(pass);
  CHECK(pass.is_training());

  const nn::Decoder decoder(nn::Scope::root(), {.dim = 4, .depth = 1, .heads = 2});
  const Tensor x = normal(Key(0), {1, 3, 4});
  nn::Cache cache;
  const Tensor first = decoder(x, other, {.cache = &cache});
  const nn::Cache kept = std::move(cache);
  cache.reorder(i64({0}));
  CHECK(same_bits(decoder(x, pass, {.cache = &cache}), first));
  CHECK(kept.length() == 3);
}

TEST_CASE("a Sequential that has been moved from has no output shape") {
  nn::Sequential net(nn::Scope::root(), {2}, {nn::dense(5)});
  const nn::Sequential other = std::move(net);
  CHECK_REFUSED(net.output_shape(), "moved from");
}
// NOLINTEND(bugprone-use-after-move, performance-move-const-arg)

}  // namespace
}  // namespace reel::test
