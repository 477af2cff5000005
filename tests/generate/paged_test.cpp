// The engine's kernels, against compositions in f64.
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

TEST_CASE("paged attention is attention over each sequence's pages, on every target") {
  const DType dtype = GENERATE(DType::f32, DType::f16, DType::bf16, DType::f64);
  const DType computed = dtype == DType::f64 ? dtype : DType::f32;
  const std::vector<PagedSequence> stored{
      {83, 83, {7, 0, 3, 9, 1, 5}}, {1, 1, {2}}, {17, 17, {8, 4}}};
  std::vector<PagedSequence> asked = stored;
  asked[0].count = 29;
  asked[2].count = 1;
  for (const Dim width : {5, 64, 72}) {
    const auto rounded = [&](std::uint64_t seed, const Shape& shape) {
      return cast(cast(normal(Key(seed), shape), dtype), computed);
    };
    const Tensor q = rounded(1, {6, 31, width});
    const Tensor k = rounded(2, {2, 101, width});
    const Tensor v = rounded(3, {2, 101, width + 3});
    const Tensor keys = transpose(zeros({10, 2, width, page_length}, {dtype}));
    const Tensor values = zeros({10, 2, page_length, width + 3}, {dtype});
    write_pages(keys, k, PageTable(stored));
    write_pages(values, v, PageTable(stored));
    for (const PagedAttentionOptions& o :
         std::vector<PagedAttentionOptions>{{},
                                            {.causal = false, .scale = 0.3},
                                            {.window = 21, .soft_cap = 2},
                                            {.distance_bias = rounded(4, {6, 9})}}) {
      std::vector<Tensor> want;
      Dim query = 0;
      Dim key = 0;
      for (const PagedSequence& sequence : asked) {
        const auto part = [](const Tensor& x, Dim first, Dim count) {
          return cast(slice(x, 1, first, first + count), DType::f64);
        };
        want.push_back(attention(
            part(q, query, sequence.count), part(k, key, sequence.length),
            part(v, key, sequence.length),
            {.causal = o.causal,
             .window = o.window,
             .scale = o.scale,
             .soft_cap = o.soft_cap,
             .distance_bias =
                 o.distance_bias.defined() ? cast(o.distance_bias, DType::f64) : Tensor()}));
        query += sequence.count;
        key += sequence.length;
      }
      for (const std::string& target : detail::vector_targets()) {
        CAPTURE(dtype, width, o.causal, o.window, target);
        const UseSettings settings({.vector_target = target});
        CHECK_CLOSE(cast(paged_attention(q, keys, values, PageTable(asked), o), DType::f64),
                    concat(want, 1), 1e-5);
      }
    }
  }
}

TEST_CASE("pages that the pool lacks, or too few of them, are refused") {
  const Tensor pool = zeros({2, 1, page_length, 4});
  const Tensor x = zeros({1, 1, 4});
  CHECK_REFUSED(write_pages(pool, x, PageTable({{1, 1, {2}}})), "page");
  CHECK_REFUSED(paged_attention(x, pool, pool, PageTable({{1, 1, {2}}})), "page");
  CHECK_REFUSED(PageTable({{1, 17, {0}}}), "page");
  CHECK_REFUSED(PageTable({{1, 1, {-1}}}), "page");
  CHECK_REFUSED(write_pages(pool, x, PageTable({{2, 2, {0}}})), "must be [heads, 2, width]");
}

TEST_CASE("the kernel that draws tokens agrees with its composition, each row by its own rules") {
  const Tensor logits = normal(Key(1), {60, 3001}) * 3;
  std::vector<TokenDraw> draws;
  draws.reserve(60);
  for (Dim row = 0; row < 60; ++row) {
    draws.push_back({Key(row), 0.5 * static_cast<double>(row % 4), row % 3 * 35,
                     row % 5 == 0 ? 1 : 0.85, row % 7 == 0 ? 0.1 : 0});
  }
  assign(select(select(logits, 0, 8), 0, 5), std::nan(""));
  assign(select(logits, 0, 9), -infinity);
  const std::vector<Dim> want = draw_tokens(cast(logits, DType::f64), draws).to_vector<Dim>();
  CHECK(want[8] == -1);
  CHECK(want[9] == -1);
  for (const std::string& target : detail::vector_targets()) {
    const UseSettings settings({.vector_target = target});
    CHECK(draw_tokens(logits, draws).to_vector<Dim>() == want);
  }
  CHECK_REFUSED(draw_tokens(logits, {{}}), "row");
}

}  // namespace
}  // namespace reel::test
