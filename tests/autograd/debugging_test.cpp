#include <cmath>

#include "support/checks.hpp"

namespace reel::test {
namespace {

/// sqrt(projection(x)), where the projection is the identity.
class Root final : public nn::Module {
 public:
  explicit Root(const nn::Scope& scope) : Module(scope), projection_(scope["projection"], 1, 1) {
    assign(projection_.weight(), 1);
    assign(projection_.bias(), 0);
  }

  Tensor operator()(const Tensor& x, Where where = {}) const {
    const Frame frame = enter(where);
    return sqrt(projection_(x));
  }

 private:
  nn::Linear projection_;
};

TEST_CASE("anomaly mode names the op, module and line at which a value goes wrong") {
  const Root root(nn::Scope::root()["root"]);
  CHECK(std::isnan(root(f32({-1})).item<float>()));
  const DetectAnomalies detect;
  CHECK_REFUSED(root(f32({-1})), at_line() + "sqrt (root): the result holds a NaN");
  CHECK_REFUSED(root(full({1}, infinity)),
                "linear (root.projection): the result holds an infinity, as");
  CHECK_REFUSED(exp(f32({100})), at_line() + "exp: the result holds an infinity");
  CHECK_REFUSED(log(f32({0})), "log: the result holds a negative infinity");
}

TEST_CASE("anomaly mode names the forward op, module and line of a gradient that goes wrong") {
  const Root root(nn::Scope::root()["root"]);
  const std::string site = at_line(1);
  const Tensor y = root(f32({0}));
  const DetectAnomalies detect;
  CHECK_REFUSED(backward(y, root.parameters()),
                site + "backward of sqrt (root): the gradient of input 0 holds an infinity");
}

TEST_CASE("anomaly mode lets the -inf of a mask through") {
  const DetectAnomalies detect;
  const Tensor x = variable(f64({1, 2, 3, 4}, {1, 2, 2}));
  const Tensor keep = x < 2;
  const Tensor masked = where(keep, x, -infinity);
  const Tensor y = softmax(where(x != 2, x, -infinity)) + attention(x, x, x, {.bias = masked});
  CHECK(all(is_finite(backward(sum(square(y)), {x})[x])).item<bool>());
}

TEST_CASE("anomaly mode lets a class at -inf through cross_entropy, fused or composed") {
  const DetectAnomalies detect;
  const Tensor logits = variable(f64({0, 0, -infinity}));
  for (const Tensor& class_weight : {Tensor(), f64({1, 2, 3})}) {
    const Tensor loss = cross_entropy(logits, i64({1}, {}), {.class_weight = class_weight});
    CHECK_CLOSE(backward(loss, {logits})[logits], f64({0.5, -0.5, 0}), 1e-15);
  }
}

TEST_CASE("anomaly mode lets a -inf bias through when a gradient is recorded") {
  const DetectAnomalies detect;
  const Tensor x = variable(f64({1, 2, 3, 4}, {1, 2, 2}));
  const Tensor y = attention(x, x, x, {.bias = f64({0, -infinity})});
  const Tensor slope = backward(sum(square(y)), {x}, {.record = true})[x];
  CHECK(all(is_finite(backward(sum(square(slope)), {x})[x])).item<bool>());
}

TEST_CASE("the tape is written as a Graphviz graph with each node once") {
  const Tensor x = variable(zeros({2, 3}));
  const Tensor y = exp(x);
  CHECK(to_graphviz(sum(y * y + 1), {{"say \"x\" \\", x}}) == R"(digraph tape {
  node [shape=box, fontname=monospace];
  n0 [label="sum\nf32[]"];
  n1 -> n0;
  n1 [label="add\nf32[2, 3]"];
  n2 -> n1;
  n2 [label="multiply\nf32[2, 3]"];
  n3 -> n2;
  n3 -> n2;
  n3 [label="exp\nf32[2, 3]"];
  n4 -> n3;
  n4 [label="say \"x\" \\\nf32[2, 3]", style=filled, fillcolor=lightblue];
}
)");
  CHECK_REFUSED(to_graphviz(zeros({1})), "not on the tape");
}

TEST_CASE("a Graphviz node carries its module's path") {
  const Root root(nn::Scope::root()["root"]);
  CHECK(to_graphviz(root(f32({1}))).find(R"("linear\nroot.projection\n)") != std::string::npos);
}

}  // namespace
}  // namespace reel::test
