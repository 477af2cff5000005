#include <cmath>

#include "support/checks.hpp"

using namespace reel;
using namespace reel::test;

TEST_CASE("assign goes by name, and converts between floating dtypes") {
  const Tensor a = variable(zeros({2}));
  const Tensor b = zeros({1}, {.dtype = DType::i64});
  assign(NamedTensors{{"a", a}, {"b", b}}, NamedTensors{{"b", i64({3})}, {"a", f64({1, 2})}});
  CHECK(same_bits(a, f32({1, 2})));
  CHECK(same_bits(b, i64({3})));
  CHECK(a.requires_grad());
}

TEST_CASE("assign lists every kind of fault at once, and writes nothing") {
  const Tensor good = zeros({1});
  const NamedTensors model{
      {"good", good}, {"absent", zeros({1})}, {"wide", zeros({2, 3})}, {"real", zeros({1})}};
  const NamedTensors file{
      {"good", ones({1})}, {"wide", ones({3})}, {"real", i64({1})}, {"spare", ones({1})}};
  CHECK_REFUSED(assign(model, file),
                "assign: nothing was assigned; missing from the source: 'absent'; extra in the "
                "source: 'spare'; of another shape or dtype: 'wide' (f32[3] into f32[2, 3]), "
                "'real' (i64[1] into f32[1])");
  CHECK_REFUSED(assign(model, file, {.allow_missing = true, .allow_extra = true}), "'wide'");
  CHECK_REFUSED(assign(NamedTensors{{"good", good}, {"view", expand(zeros({1}), {2})}},
                       NamedTensors{{"good", ones({1})}, {"view", ones({2})}}),
                "'view' is an expanded view");
  CHECK(same_bits(good, zeros({1})));
}

TEST_CASE("a long list of names is cut short") {
  NamedTensors model;
  for (int i = 0; i < 20; ++i) model.add({std::to_string(i), zeros({1})});
  CHECK_REFUSED(assign(model, NamedTensors()), "'6', '7' and 12 more");
}

TEST_CASE("missing and extra names are each allowed by their own option") {
  const NamedTensors model{{"both", zeros({1})}, {"absent", zeros({1})}};
  const NamedTensors file{{"both", ones({1})}, {"spare", ones({1})}};
  CHECK_REFUSED(assign(model, file, {.allow_missing = true}), "assigned; extra");
  CHECK_REFUSED(assign(model, file, {.allow_extra = true}), "assigned; missing");
  assign(model, file, {.allow_missing = true, .allow_extra = true});
  CHECK(same_bits(model.at("both"), ones({1})));
  CHECK(same_bits(model.at("absent"), zeros({1})));
  CHECK_REFUSED(
      assign(model, {{"prefix.both", ones({1})}}, {.allow_missing = true, .allow_extra = true}),
      "no name is on both sides, which start with 'both' and 'prefix.both'");
}

TEST_CASE("a tied weight loads from either name or from both, if they agree") {
  const Tensor tied = zeros({2});
  const NamedTensors model = GENERATE(false, true) ? NamedTensors{{"table", tied, {"head"}}}
                                                   : NamedTensors{{"table", tied}, {"head", tied}};
  const Tensor values = f32({1, std::nanf("")});
  for (const NamedTensors& file : {NamedTensors{{"table", values}}, NamedTensors{{"head", values}},
                                   NamedTensors{{"table", values}, {"head", clone(values)}}}) {
    assign(tied, 0);
    assign(model, file);
    CHECK(same_bits(model.at("table"), values));
    CHECK(same_bits(model.at("head"), values));
  }
  CHECK_REFUSED(assign(model, NamedTensors{{"table", ones({2})}, {"head", zeros({2})}}),
                "'table' and 'head' are tied, but differ");
  CHECK_REFUSED(assign(model, NamedTensors()), "missing from the source: 'table'");
  CHECK(same_bits(tied, values));
}

TEST_CASE("bf16 weights are assigned from and to f32, tied ones too") {
  const Tensor narrow = variable(cast(zeros({2}), DType::bf16));
  const Tensor values = f32({1.5F, 1.001F});
  assign(NamedTensors{{"table", narrow, {"head"}}},
         NamedTensors{{"table", values}, {"head", clone(values)}});
  const Tensor wide = zeros({2});
  assign(NamedTensors{{"table", wide}}, NamedTensors{{"table", narrow}});
  CHECK(same_bits(wide, f32({1.5F, 1})));
}

TEST_CASE("a tied source fills both halves of an untied model") {
  const NamedTensors model{{"table", zeros({2})}, {"head", zeros({2})}};
  assign(model, NamedTensors{{"table", ones({2}), {"head"}}});
  CHECK(same_bits(model.at("table"), ones({2})));
  CHECK(same_bits(model.at("head"), ones({2})));
}

TEST_CASE("every source is read before any destination is written") {
  const Tensor a = f32({1});
  const Tensor b = f32({2});
  assign(NamedTensors{{"a", a}, {"b", b}}, NamedTensors{{"a", b}, {"b", a}});
  CHECK(same_bits(a, f32({2})));
  CHECK(same_bits(b, f32({1})));
}

TEST_CASE("backward refuses a graph whose parameter has since been loaded") {
  const Tensor w = variable(f32({3}));
  const Tensor x = variable(f32({2}));
  const Tensor y = w * x;
  assign(NamedTensors{{"w", w}}, NamedTensors{{"w", f32({2})}});
  CHECK_REFUSED(backward(y, {x}), "multiply");
}
