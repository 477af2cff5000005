#include <nlohmann/json.hpp>

#include "cpu/gemm/threading.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

/// Small whole numbers, whose products are exact in any order.
Tensor whole_numbers(Dim seed, Dim rows, Dim columns, bool is_transposed) {
  const Shape stored = is_transposed ? Shape{columns, rows} : Shape{rows, columns};
  const Tensor x = cast(randint(Key(seed), stored, -8, 9), DType::f32);
  return is_transposed ? transpose(x) : x;
}

TEST_CASE("products are exact for each height of tile, each layout and the edges of blocks") {
  const UseSettings settings({.threads = GENERATE(1, 3)});
  const auto check = [](Dim rows, Dim columns, Dim depth) {
    for (const int layouts : {0, 1, 2, 3}) {
      CAPTURE(rows, columns, depth, layouts);
      const Tensor a = whole_numbers(1, rows, depth, layouts % 2 == 1);
      const Tensor b = whole_numbers(2, depth, columns, layouts / 2 == 1);
      const Tensor y = matmul(a, b);
      const UseSettings blas({.blas_only = true});
      CHECK(all(y == matmul(a, b)).item<bool>());
    }
  };
  for (Dim rows = 4; rows <= 14; ++rows) check(rows, 129 + rows, 31 + rows);
  check(49, 16, 385);
  check(50, 800, 3);
  check(103, 401, 771);
}

/// Returns the share of the product in the largest piece that a thread starts on.
double largest_share(const detail::host::SharedCut& cut, Dim rows, Dim columns) {
  Dim most_groups = 0;
  for (Dim band = 0; band < cut.bands; ++band) {
    most_groups = std::max(most_groups, cut.first_group(band + 1) - cut.first_group(band));
  }
  return static_cast<double>(std::min(most_groups * cut.group_rows, rows) * cut.strip_columns) /
         static_cast<double>(rows * columns);
}

TEST_CASE("no piece of a workload's large product is more than a 32nd of it") {
  using namespace detail::host;
  constexpr Dim many_threads = 64;
  constexpr Dim least_large = Dim{1} << 25;
  GemmEngine engine = engine_for({DType::f32, Precision::full, 64, 64});
  // These are the tiles of AVX2 and NEON, and of AVX-512.
  engine.column_unit = GENERATE(false, true) ? +[] { return Dim{64}; } : +[] { return Dim{16}; };
  const auto table = nlohmann::json::parse(read_text(REEL_SOURCE_DIR "/benchmarks/workloads.json"));
  for (const auto& workload : table) {
    const Dim tokens = workload["batch"].get<Dim>() * workload["length"].get<Dim>();
    const Dim dim = workload["dim"];
    Dim large = 0;
    for (const Dim other : {dim, 4 * dim, workload["vocab"].get<Dim>()}) {
      if (tokens * dim * other < least_large) continue;
      ++large;
      // A layer's three products have its three sizes in some order.
      std::array sizes{tokens, dim, other};
      std::ranges::sort(sizes);
      do {
        const auto [rows, columns, depth] = sizes;
        const SharedCut cut(engine, rows, columns, depth, many_threads);
        const double share = largest_share(cut, rows, columns);
        CAPTURE(sizes, engine.column_unit());
        CHECK(share <= 1.0 / 32);
      } while (std::ranges::next_permutation(sizes).found);
    }
    CHECK(large > 0);
  }
}

}  // namespace
}  // namespace reel::test
