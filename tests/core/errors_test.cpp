#include "support/checks.hpp"

namespace reel::test {
namespace {

TEST_CASE("a message gives the user's line, the op, the module and the shapes") {
  const nn::FeedForward layer(nn::Scope::root()["layers"][3], 768, 8);
  const Tensor x = zeros({8, 2, 512});
  const std::string site = at_line(1);
  const std::string message = error_of([&] { layer(x, nn::Pass::inference()); });
  CHECK(message ==
        site + "linear (layers.3.up): input [8, 2, 512] must end in 768, to match weight [8, 768]");
}

TEST_CASE("batches that do not broadcast are refused with their whole shapes") {
  const Tensor two = zeros({2, 1, 4, 4});
  const Tensor three = zeros({3, 1, 4, 4});
  CHECK_REFUSED(matmul(two, three), "[2, 1, 4, 4] and [3, 1, 4, 4]");
  CHECK_REFUSED(attention(two, three, three), "[2, 1, 4, 4] and [3, 1, 4, 4]");
  CHECK_REFUSED(attention(two, two, three), "[2, 1, 4, 4] and [3, 1, 4, 4]");
}

TEST_CASE("an operator knows its caller's line, whichever side the tensor is on") {
  const Tensor ids = i64({1});
  CHECK_REFUSED(ids + f32({1}), at_line() + "add: ");
  CHECK_REFUSED(0.5 * ids, at_line() + "multiply: ");
  CHECK_REFUSED(ids > 0.5, at_line() + "greater: ");
  CHECK_REFUSED(~ids, at_line() + "not: ");
  CHECK_REFUSED(Gradients()[ids], at_line() + "Gradients: ");
}

TEST_CASE("a composition speaks under its own name, and an error leaves no frame open") {
  CHECK_REFUSED(var(f32({1}), 3), at_line() + "var: shape [1] has no axis 3");
  CHECK(error_of([] { fail("plain"); }) == "plain");
}

Tensor halve(const Tensor& x, Where where = {}) {
  const Frame frame("halve", where);
  return x / 2;
}

TEST_CASE("a user's function with a frame reports its caller's line") {
  CHECK_REFUSED(halve(i64({1})), at_line() + "halve: ");
}

TEST_CASE("an error's reason is its message without the line and the op") {
  std::string reason;
  try {
    zeros({-1});
  } catch (const Error& error) {
    reason = error.reason();
  }
  CHECK(reason == "shape [-1] has a negative size");
  CHECK(std::string(Error("bare").reason()) == "bare");
}

}  // namespace
}  // namespace reel::test
