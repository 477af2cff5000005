#include "autograd/node.hpp"
#include "support/checks.hpp"

namespace reel::test {
namespace {

struct Block {
  const Tensor x = variable(normal(Key(0), {2, 3, 4}, in_f64));
  const Tensor w = variable(normal(Key(1), {4, 4}, in_f64));
  Dim runs = 0;

  Tensor plain(const Tensor& input) {
    ++runs;
    const Tensor hidden = dropout(Key(2), gelu(linear(layer_norm(input), w)), 0.3);
    return tanh(attention(hidden, hidden, input, {.causal = true}));
  }
  Tensor checkpointed(const Tensor& input) {
    return checkpoint([this, input] { return plain(input); });
  }

  void check_same_gradients(const Tensor& got, const Tensor& want) const {
    const Gradients a = backward(sum(square(got)), {x, w});
    const Gradients b = backward(sum(square(want)), {x, w});
    CHECK((same_bits(a[x], b[x]) && same_bits(a[w], b[w])));
  }
};

TEST_CASE_METHOD(Block, "a checkpointed block runs once more and gives the same gradients") {
  const Tensor want = plain(plain(x)) + x;
  runs = 0;
  const Tensor got = checkpointed(checkpointed(x)) + x;
  CHECK(runs == 2);
  check_same_gradients(got, want);
  CHECK(runs == 4);
}

TEST_CASE_METHOD(Block, "checkpoints nest") {
  check_same_gradients(checkpoint([&] { return checkpointed(checkpointed(x)); }), plain(plain(x)));
}

TEST_CASE_METHOD(Block, "a tensor that leaves the block by a side door keeps its gradient") {
  Tensor first_hidden;
  const Tensor y = checkpoint([&] {
    const Tensor hidden = exp(x);
    if (!first_hidden.defined()) first_hidden = hidden;
    return plain(hidden);
  });
  const Tensor hidden = exp(x);
  check_same_gradients(y + first_hidden, plain(hidden) + hidden);
}

TEST_CASE_METHOD(Block, "the second run of a block has the first run's fusion") {
  Tensor got;
  Tensor want;
  {
    const NoFusion composed;
    got = checkpointed(x);
    want = plain(x);
  }
  check_same_gradients(got, want);
}

TEST_CASE_METHOD(Block, "a checkpointed block has second derivatives") {
  const auto function = [&](const std::vector<Tensor>& in) { return checkpointed(in[0]); };
  CHECK(gradcheck(function, {x}, {.order = 2}) < 1e-6);
}

TEST_CASE_METHOD(Block, "a checkpointed block may hold a backward pass of its own") {
  const auto penalty = [&] { return backward(sum(plain(x)), {x}, {.record = true})[x]; };
  check_same_gradients(checkpoint(penalty), penalty());
}

TEST_CASE("checkpoints lower the peak of memory, and leave nothing behind") {
  const Tensor x = variable(zeros({100000}));
  const auto block = [](Tensor y) {
    for (Dim i = 0; i < 8; ++i) y = sin(y);
    return y;
  };
  const Dim nodes = detail::live_nodes();
  const Dim bytes = memory_stats().live_bytes;
  const auto peak = [&](bool checkpointed) {
    release_cached_memory();
    Tensor y = x;
    for (Dim i = 0; i < 8; ++i) y = checkpointed ? checkpoint([=] { return block(y); }) : block(y);
    backward(sum(y), {x});
    return memory_stats().peak_bytes - bytes;
  };
  CHECK(3 * peak(true) < peak(false));
  checkpoint([&] { return block(x); });
  CHECK(detail::live_nodes() == nodes);
  CHECK(memory_stats().live_bytes == bytes);
}

TEST_CASE_METHOD(Block, "a write to anything that the block read is refused") {
  const Tensor shift = zeros({4}, in_f64);
  const Tensor ids = i64({0, 1, 2, 3});
  const std::vector<std::pair<Tensor, std::function<Tensor()>>> blocks{
      {shift, [&] { return sin(x + shift); }},
      {shift, [&] { return x * sign(shift); }},
      {shift, [&] { return where(shift > 0, x, 0); }},
      {shift, [&] { return sin(x + cast(argmax(shift), DType::f64)); }},
      {ids, [&] { return sin(x + gather(shift, 0, ids)); }},
      {ids, [&] { return sin(x + sum(embedding(ids, detach(w)), 0)); }},
  };
  for (const auto& [read, block] : blocks) {
    const Tensor loss = sum(checkpoint(block));
    assign(read, 1);
    CHECK_REFUSED(backward(loss, {x}), "written to");
  }
}

TEST_CASE_METHOD(Block, "a block that overwrites what it has saved is refused") {
  const Tensor y = checkpoint([&] {
    Tensor powers = exp(x);
    assign(detach(powers), 0);
    return powers;
  });
  CHECK_REFUSED(backward(sum(y), {x}), "written to");
}

TEST_CASE_METHOD(Block, "a write from on_final is caught before the block runs again") {
  const Tensor y = checkpoint([&] { return sin(x + sum(detach(w))); });
  const auto update = [](const Tensor& tensor, const Tensor&) { assign(tensor, 0); };
  CHECK_REFUSED(backward(sum(y) + sum(w), {x, w}, {.on_final = update}), "written to");
}

TEST_CASE_METHOD(Block, "a block that runs other ops the second time is refused") {
  const Tensor y = checkpoint([&] { return ++runs == 1 ? exp(x) : tanh(x); });
  CHECK_REFUSED(backward(sum(y), {x}), "ran other ops");
  CHECK_REFUSED(checkpoint({}), "the block is empty");
}

TEST_CASE_METHOD(Block, "a block is refused if what it captured by reference has moved on") {
  Tensor y = x;
  y = checkpoint([&] { return sin(2 * y); });
  CHECK_REFUSED(backward(sum(y), {x}), "capture them by value");
  Dim row = 0;
  y = checkpoint([&] { return sin(2 * select(x, 0, row)); });
  ++row;
  CHECK_REFUSED(backward(sum(y), {x}), "capture them by value");
}

TEST_CASE_METHOD(Block, "a block that gives another result the second time is refused") {
  const nn::Dropout drop(nn::Scope::root(), 0.5);
  const nn::Pass pass = nn::Pass::training(Key(3));
  const Tensor redrawn = checkpoint([&] { return sin(drop(x, pass)); });
  CHECK_REFUSED(backward(sum(redrawn), {x}), "nn::checkpoint");
  double factor = 1;
  const Tensor rescaled = checkpoint([&] { return sin(factor * x); });
  ++factor;
  CHECK_REFUSED(backward(sum(rescaled), {x}), "another result");
  const Tensor nan = checkpoint([&] { return sqrt(-square(x)); });
  CHECK(all(is_nan(backward(sum(nan), {x})[x])).item<bool>());
}

TEST_CASE_METHOD(Block, "anomaly mode may cover only the first run of a block") {
  const auto block = [&] { return sin(2 * split(x, -1, {1, 3})[0]); };
  Tensor y;
  {
    const DetectAnomalies detect;
    y = checkpoint(block);
  }
  CHECK(same_bits(backward(sum(y), {x})[x], backward(sum(block()), {x})[x]));
}

}  // namespace
}  // namespace reel::test
