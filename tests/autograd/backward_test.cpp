#include <thread>

#include "autograd/node.hpp"
#include "support/checks.hpp"

namespace reel::test {
namespace {

struct Variables {
  const Tensor x = variable(f64({1, 2}));
  const Tensor w = variable(f64({3, 5}));
};

TEST_CASE_METHOD(Variables, "gradients add up over every path, once for each tensor") {
  const Tensor shared = x * w;
  const Gradients g = backward(sum(shared * shared + shared + x), {x, x});
  CHECK(g.size() == 1);
  CHECK_CLOSE(g[x], f64({22, 106}), 0);
}

TEST_CASE_METHOD(Variables, "the result itself and what lies between have gradients too") {
  const Tensor between = x * w;
  const Tensor y = sum(square(between));
  const Gradients g = backward(y, {y, between, x});
  CHECK_CLOSE(g[y], f64({1}, {}), 0);
  CHECK_CLOSE(g[between], f64({6, 20}), 0);
  CHECK_CLOSE(g[x], f64({18, 100}), 0);
}

TEST_CASE_METHOD(Variables, "a result of several elements needs a seed like itself") {
  const Tensor seed = f64({1, 10});
  CHECK_CLOSE(backward(x + x + x, {x}, {.seed = seed})[x], f64({3, 30}), 0);
  CHECK_CLOSE(backward(x, {x}, {.seed = seed})[x], seed, 0);
  CHECK_CLOSE(seed, f64({1, 10}), 0);
  CHECK_REFUSED(backward(x * w, {x}), "needs a seed");
  CHECK_REFUSED(backward(x * w, {x}, {.seed = f64({1})}), "must match the result");
  CHECK_REFUSED(backward(x * w, {x}, {.seed = f32({1, 1})}), "must match the result");
  CHECK_REFUSED(backward(argmax(x), {x}), "must be floating");
}

TEST_CASE("backward into earlier gradients gives their sum, for every op that adds in place") {
  const Tensor table = variable(normal(Key(0), {5, 4}, in_f64));
  const auto loss = [&](const Tensor& ids) {
    const Tensor hidden = embedding(ids, table) + slice(table, 0, 1, 3) * select(table, 0, 0);
    return cross_entropy(linear(matmul(hidden, slice(table, 0, 0, 4)), table), ids);
  };
  const Gradients first = backward(loss(i64({0, 3})), {table});
  const Tensor before = clone(first[table]);
  const Tensor expected = before + backward(loss(i64({3, 3})), {table})[table];

  Gradients shared = first;
  CHECK_CLOSE(backward(loss(i64({3, 3})), {table}, {.into = &shared})[table], expected, 1e-14);
  CHECK(same_bits(first[table], before));
  Gradients own;
  for (const Tensor& ids : {i64({0, 3}), i64({3, 3})}) backward(loss(ids), {table}, {.into = &own});
  CHECK_CLOSE(own[table], expected, 1e-14);
}

TEST_CASE_METHOD(Variables, "a refused backward leaves the graph and earlier gradients alone") {
  Gradients g = backward(sum(x), {x});
  const Tensor y = sum(square(x));
  CHECK_REFUSED(backward(y, {x, w}, {.into = &g}), "does not depend on input 1");
  CHECK_CLOSE(g[x], f64({1, 1}), 0);
  backward(y, {x}, {.into = &g});
  CHECK_CLOSE(g[x], f64({3, 5}), 0);
}

TEST_CASE_METHOD(Variables, "on_final gets each whole gradient once, the last used first") {
  std::vector<Tensor> order;
  std::vector<Tensor> seen;
  const auto note = [&](const Tensor& tensor, const Tensor& gradient) {
    order.push_back(tensor);
    seen.push_back(clone(gradient));
  };
  const Tensor hidden = exp(x) + x;
  const Gradients g = backward(sum(hidden * w * w), {x, w}, {.on_final = note});
  REQUIRE(order.size() == 2);
  CHECK((order[0].is(w) && order[1].is(x)));
  CHECK((same_bits(seen[0], g[w]) && same_bits(seen[1], g[x])));
}

TEST_CASE_METHOD(Variables, "backward releases the saved tensors unless it keeps the graph") {
  const Dim before = memory_stats().live_bytes;
  const Tensor y = sum(exp(expand(x, {1000, 2})));
  const Tensor first = backward(y, {x}, {.keep_graph = true})[x];
  CHECK(memory_stats().live_bytes - before >= 16000);
  CHECK(same_bits(backward(y, {x})[x], first));
  CHECK(memory_stats().live_bytes - before < 1000);
  CHECK_REFUSED(backward(y, {x}), "backward of exp: an earlier backward has released");
}

TEST_CASE("a kept graph survives the kernels that reuse what they saved") {
  const Tensor x = variable(normal(Key(0), {3, 5}));
  const Tensor loss = cross_entropy(gelu(2 * x), i64({0, 1, 4}));
  const Tensor first = backward(loss, {x}, {.keep_graph = true})[x];
  CHECK(same_bits(backward(loss, {x})[x], first));
  const Tensor logits = 2 * x;
  backward(cross_entropy(logits, i64({0, 1, 4})), {x});
  CHECK(same_bits(logits, 2 * x));
}

TEST_CASE("a pass that throws after reusing a saved tensor leaves that graph released") {
  const Tensor x = variable(f64({1, 2}));
  const Tensor y = gelu(x + 1);
  {
    const DetectAnomalies detect;
    CHECK_REFUSED(backward(y, {x}, {.seed = f64({infinity, 1})}), "holds an infinity");
  }
  CHECK_REFUSED(backward(sum(y), {x}), "keep_graph");
}

TEST_CASE_METHOD(Variables, "a recorded backward has derivatives of any order, and by its seed") {
  Tensor y = pow(x, 4);
  for (const Tensor& expected : {f64({4, 32}), f64({12, 48}), f64({24, 48}), f64({24, 24})}) {
    y = backward(sum(y), {x}, {.record = true})[x];
    CHECK_CLOSE(y, expected, 1e-14);
  }
  const Tensor weighted = backward(square(x), {x}, {.seed = w, .record = true})[x];
  CHECK_CLOSE(backward(sum(weighted), {w})[w], f64({2, 4}), 0);
}

TEST_CASE_METHOD(Variables, "an unused parameter is refused by name, unless allowed or skipped") {
  const NamedTensors parameters{{"x", x}, {"head.weight", w}};
  CHECK_REFUSED(backward(sum(x), parameters), "parameter 'head.weight'");
  for (const Gradients& g : {backward(sum(x), parameters, {.allow_unused = true}),
                             backward(sum(mark_skipped(x, {{"w", w}})), parameters)}) {
    CHECK(g.size() == 1);
    CHECK_CLOSE(g[x], f64({1, 1}), 0);
    CHECK_FALSE(g.contains(w));
  }
  CHECK_CLOSE(backward(sum(mark_skipped(x, {{"w", w}}) * w), parameters)[w], x, 0);
}

TEST_CASE_METHOD(Variables, "constants, detached tensors and NoGrad record nothing") {
  const Dim nodes = detail::live_nodes();
  const Tensor constant = exp(detach(x));
  Tensor unrecorded;
  {
    const NoGrad no_grad;
    unrecorded = sum(x * w);
    std::thread([&] { CHECK(exp(x).requires_grad()); }).join();
  }
  CHECK(detail::live_nodes() == nodes);
  CHECK_REFUSED(backward(unrecorded, {x}), "not on the tape");
  CHECK_REFUSED(backward(sum(x * constant), {constant}), "input 0 is a constant");
  CHECK_CLOSE(backward(sum(x * detach(x)), {x})[x], x, 0);
  CHECK_REFUSED(variable(i64({1})), "only a floating tensor");
}

TEST_CASE_METHOD(Variables, "a frozen variable is passed over until it is unfrozen") {
  freeze(w);
  CHECK_FALSE(exp(w).requires_grad());
  const Gradients g = backward(sum(x * w), {x, w});
  CHECK_CLOSE(g[x], w, 0);
  CHECK_FALSE(g.contains(w));
  unfreeze(w);
  CHECK_CLOSE(backward(sum(x * w), {w})[w], x, 0);
  CHECK_REFUSED(freeze(x * w), "neither a parameter nor a variable");
}

TEST_CASE("nothing is saved for the gradient of a frozen weight") {
  const Tensor x = variable(ones({8, 64, 64}));
  const Tensor weight = variable(ones({64, 64}));
  using Op = std::function<Tensor(const Tensor&)>;
  for (const Op& op : {Op([&](const Tensor& h) { return linear(h, weight); }),
                       Op([&](const Tensor& h) { return matmul(h, weight); }),
                       Op([&](const Tensor& h) { return h * weight; }),
                       Op([&](const Tensor& h) { return conv(h, unsqueeze(weight, 2)); })}) {
    const auto bytes_held = [&] {
      const Dim before = memory_stats().live_bytes;
      const Tensor loss = sum(op(x + 1));
      return memory_stats().live_bytes - before;
    };
    unfreeze(weight);
    CHECK(bytes_held() >= 4 * x.numel());
    freeze(weight);
    CHECK(bytes_held() < 1000);
  }
}

TEST_CASE("graphs on several threads share parameters") {
  const nn::LanguageModel model(nn::Scope::root(),
                                {.vocab = 11, .decoder = {.dim = 16, .depth = 2, .heads = 2}});
  const NamedTensors parameters = model.parameters();
  const auto gradient_norms = [&](Dim seed) {
    std::vector<Tensor> norms;
    for (Dim step = 0; step < 50; ++step) {
      const Tensor ids = randint(Key(seed).fold(step), {2, 9}, 0, 11);
      const Tensor loss = cross_entropy(model(ids, nn::Pass::inference()), ids);
      norms.push_back(norm(backward(loss, parameters)));
    }
    return stack(norms, 0);
  };
  std::vector<Tensor> together(4);
  std::vector<std::thread> threads(4);
  for (Dim i = 0; i < 4; ++i) threads[i] = std::thread([&, i] { together[i] = gradient_norms(i); });
  for (std::thread& thread : threads) thread.join();
  for (Dim i = 0; i < 4; ++i) CHECK(same_bits(together[i], gradient_norms(i)));
}

}  // namespace
}  // namespace reel::test
