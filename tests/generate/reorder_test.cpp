#include "generate/models.hpp"

namespace reel::test {
namespace {

nn::Decoder cross_attending(bool carries_scores) {
  return lively(
      nn::Decoder(nn::Scope::root({.dtype = DType::f64}), {.dim = 8,
                                                           .depth = 2,
                                                           .heads = 2,
                                                           .cross_attend = true,
                                                           .cross_residual_attn = carries_scores}));
}

TEST_CASE("rows that share a context give the outputs and traces of rows with their own copies") {
  const nn::Decoder decoder = cross_attending(GENERATE(false, true));
  const NoGrad no_grad;
  Tensor x = normal(Key(1), {3, 2, 8}, in_f64);
  Tensor mask = ones({3, 2}, {.dtype = DType::boolean});
  Tensor context = normal(Key(2), {3, 4, 8}, in_f64);
  Tensor context_mask = arange(0, 4) < i64({4, 1, 3}, {3, 1});
  nn::Cache cache;
  decoder(x, inference, {.context = context, .context_mask = context_mask, .cache = &cache});

  // Beams start, change places, lose a sentence, become uneven, and shrink to one row.
  for (const Tokens& order : {Tokens{0, 0, 1, 1, 2, 2}, Tokens{1, 0, 2, 2, 5, 4},
                              Tokens{4, 5, 0, 1}, Tokens{2, 3, 3, 0}, Tokens{1, 1, 0}, Tokens{2}}) {
    cache.reorder(i64(order));
    for (Tensor* rows : {&x, &mask, &context, &context_mask}) {
      *rows = index_select(*rows, 0, i64(order));
    }
    const Tensor more = normal(Key(x.size(1)), {x.size(0), 2, 8}, in_f64);
    const Tensor real = bernoulli(Key(x.size(1)), {x.size(0), 2}, 0.7);
    x = concat({x, more}, 1);
    mask = concat({mask, real}, 1);
    nn::Trace got;
    nn::Trace want;
    decoder(more, inference, {.mask = real, .cache = &cache, .trace = &got});
    decoder(x, inference,
            {.mask = mask, .context = context, .context_mask = context_mask, .trace = &want});
    CHECK_CLOSE(got.hidden.back(), slice(want.hidden.back(), 1, -2, x.size(1)), 1e-12);
    CHECK_CLOSE(got.attention[4], slice(want.attention[4], 2, -2, x.size(1)), 1e-12);
  }
}

TEST_CASE("beams take no memory for copies of their sentence's context") {
  const nn::Decoder decoder = cross_attending(false);
  const NoGrad no_grad;
  const Tensor context = ones({2, 1000, 8}, in_f64);
  nn::Cache original;
  decoder(ones({2, 1, 8}, in_f64), inference, {.context = context, .cache = &original});
  const Dim before = memory_stats().live_bytes;
  nn::Cache beams = original;
  beams.reorder(i64({0, 0, 0, 1, 1, 1}));
  beams.reorder(i64({2, 0, 0, 4, 5, 3}));
  CHECK(memory_stats().live_bytes - before < context.numel() * 8);
  CHECK_REFUSED(beams.reorder(i64({6})), "no row 6");
}

}  // namespace
}  // namespace reel::test
