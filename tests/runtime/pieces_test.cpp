#include "cpu/threads/pieces.hpp"

#include <nlohmann/json.hpp>

#include "core/tensor_impl.hpp"
#include "cpu/attention/bands.hpp"
#include "runtime/uneven_threads.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

// The benchmark's workloads must be able to use a large machine, though they are timed on two
// cores.
namespace reel::test {
namespace {

constexpr Dim many_cores = 32;

struct StepSizes {
  std::string name;
  Dim vocab, dim, heads, batch, length;
};

std::vector<StepSizes> benchmark_workloads() {
  const auto table = nlohmann::json::parse(read_text(REEL_SOURCE_DIR "/benchmarks/workloads.json"));
  std::vector<StepSizes> all;
  for (const auto& [name, row] : table.items()) {
    all.push_back({name, row["vocab"], row["dim"], row["heads"], row["batch"], row["length"]});
  }
  return all;
}

Dim pieces_offered_by(const auto& kernel) {
  detail::host::most_pieces() = 0;
  kernel();
  return detail::host::most_pieces();
}

TEST_CASE("each workload's attention offers 32 threads pieces that even out") {
  for (const StepSizes& sizes : benchmark_workloads()) {
    const detail::View heads{
        .shape = {sizes.batch, sizes.heads, sizes.length, sizes.dim / sizes.heads}};
    detail::AttentionCall call;
    call.q = call.k = call.v = heads;
    call.causal = true;
    const detail::host::BandSchedule schedule(detail::host::AttentionPlan(call), many_cores);
    Dim total = 0;
    Dim largest = 0;
    for (const auto& piece : schedule.pieces()) {
      total += piece.work;
      largest = std::max(largest, piece.work);
    }
    CAPTURE(sizes.name);
    CHECK(largest * many_cores <= total);
  }
}

// These kernels cut equal blocks, so their number tells all.
TEST_CASE("each workload's other large kernels offer at least 32 pieces", "[long]") {
  const UseSettings settings({.threads = many_cores});
  Dim checked = 0;
  for (const StepSizes& sizes : benchmark_workloads()) {
    const auto check = [&](const char* kernel, const Tensor& x, const auto& run) {
      const Dim pieces = pieces_offered_by(run);
      // Less than a megabyte takes some tens of microseconds on one core.
      if (x.numel() < 1 << 18) return;
      CAPTURE(sizes.name, kernel);
      CHECK(pieces >= many_cores);
      ++checked;
    };
    const auto check_both_ways = [&](const char* op, const Tensor& input, const auto& apply) {
      const Tensor x = variable(input);
      Tensor y;
      check(op, x, [&] { y = apply(x); });
      const Tensor seed = ones_like(detach(y));
      check(op, x, [&] { backward(y, {x}, {.seed = seed}); });
    };
    const Dim tokens = sizes.batch * sizes.length;
    // A smaller vocabulary offers no more pieces, and spares the test half a gigabyte.
    const Dim vocab = std::min<Dim>(sizes.vocab, 2048);
    const Tensor ids = randint(Key(1), {tokens}, 0, vocab);
    const Tensor hidden = ones({tokens, sizes.dim});
    const Tensor table = ones({vocab, sizes.dim});
    check_both_ways("layer_norm", hidden, [](const Tensor& x) { return layer_norm(x, {}, {}); });
    check_both_ways("cross_entropy", ones({tokens, vocab}),
                    [&](const Tensor& x) { return cross_entropy(x, ids); });
    check("add", hidden, [&] { return hidden + hidden; });
    check("embedding", hidden, [&] { embedding(ids, table); });
    // The tied head has given the table a gradient already, which the lookup's is added to.
    check("scatter_add", hidden, [&] {
      const Tensor places = expand(unsqueeze(ids, 1), hidden.shape());
      detail::backend(table).scatter_add(detail::view(hidden), 0, detail::view(places),
                                         detail::view(table));
    });

    // These are the weights of one layer, or some of them.
    const Tensor weight = variable(ones({std::min<Dim>(12 * sizes.dim, 3072), sizes.dim}));
    Gradients gradients;
    gradients.set(weight, detach(weight));
    check("clip_norm", weight, [&] { clip_norm(gradients, 1); });
    optim::AdamW optimizer(NamedTensors{{"weight", weight}});
    optimizer.state();
    check("AdamW", weight, [&] { optimizer.step(gradients); });
  }
  CHECK(checked >= 20);
}

TEST_CASE("a lookup's gradient has the same bits when threads share out the indices") {
  const Tensor table = variable(zeros({50, 24}));
  const Tensor ids = randint(Key(1), {4000}, 0, 50);
  const Tensor seed = normal(Key(2), {4000, 24});
  const auto gradients_on = [&](Dim threads) {
    const UseSettings settings({.threads = threads});
    const Tensor places = expand(unsqueeze(ids, 1), seed.shape());
    return stack({backward(embedding(ids, table), {table}, {.seed = seed})[table],
                  scatter_add(detach(table), 0, clone(places), seed)},
                 0);
  };
  CHECK(same_bits(gradients_on(uneven_threads), gradients_on(1)));
}

}  // namespace
}  // namespace reel::test
