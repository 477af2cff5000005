// A saved tensor that changes before backward is an error, never a wrong gradient.
#include "reel/extend.hpp"
#include "support/checks.hpp"

namespace reel::test {
namespace {

struct Product {
  const Tensor w = variable(f64({3}));
  const Tensor x = variable(f64({2}));
  const NamedTensors parameters{{"w", w}};
};

TEST_CASE_METHOD(Product, "backward names the op whose saved tensor any writer has changed") {
  const Gradients g = backward(square(w), parameters);
  const std::map<std::string, std::function<void()>> writers{
      {"assign", [&] { assign(w, w - 1); }},
      {"assign to a view", [&] { assign(select(detach(w), 0, 0), 2); }},
      {"a load",
       [&] {
         assign(parameters, NamedTensors{{"w", f32({2})}});
       }},
      {"write_host", [&] { write_host<double>(w)[0] = 2; }},
      {"SGD", [&] { optim::SGD(parameters).step(g); }},
      {"Adam", [&] { optim::Adam(parameters).step(g); }},
      {"AdamW", [&] { optim::AdamW(parameters).step(g); }},
      {"RMSprop", [&] { optim::RMSprop(parameters).step(g); }},
      {"Adagrad", [&] { optim::Adagrad(parameters).step(g); }},
  };
  for (const auto& writer : writers) {
    CAPTURE(writer.first);
    const std::string site = at_line(1);
    const Tensor y = w * x;
    writer.second();
    CHECK_REFUSED(backward(y, {x}), site + "backward of multiply: a tensor [1] that it saved");
  }
}

TEST_CASE_METHOD(Product, "a saved output and saved indices are watched too") {
  const Tensor y = exp(x);
  assign(detach(y), 0);
  CHECK_REFUSED(backward(y, {x}), "backward of exp");
  const Tensor ids = i64({0});
  const Tensor row = index_select(x, 0, ids);
  const Tensor loss = cross_entropy(unsqueeze(x, 0), ids);
  assign(ids, 7);
  CHECK_REFUSED(backward(row, {x}), "written to");
  CHECK_REFUSED(backward(loss, {x}), "written to");
}

TEST_CASE_METHOD(Product, "a write to what no needed op saved does no harm") {
  const Tensor other = variable(f64({1}));
  const Tensor y = square(other) + (w + x);
  assign(w, 0);
  assign(other, 0);
  CHECK_CLOSE(backward(y, {x})[x], f64({1}), 0);
}

TEST_CASE_METHOD(Product, "a write from on_final is caught by an op that has yet to run") {
  const Tensor early = x * detach(w);
  const auto update = [](const Tensor& tensor, const Tensor&) { assign(tensor, 0); };
  CHECK_REFUSED(backward(early + w, {x, w}, {.on_final = update}), "written to");
}

TEST_CASE("assign refuses a write that the gradient would miss") {
  const Tensor x = variable(ones({2}));
  const Tensor y = 2 * x;
  const Tensor buffer = zeros({2});
  CHECK_REFUSED(assign(select(y, 0, 0), 0), "missing from the gradient");
  CHECK_REFUSED(assign(buffer, y), "missing from the gradient");
  assign(buffer, detach(y));
  assign(select(x, 0, 0), select(y, 0, 0) + 1);
  CHECK(concat({x, y, buffer}, 0).to_vector<float>() == std::vector<float>{3, 1, 2, 2, 2, 2});
}

}  // namespace
}  // namespace reel::test
