#include "cpu/gemm/engines.hpp"

#include "cpu/element_types.hpp"
#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

using detail::host::GemmRequest;

std::string engine_name(const GemmRequest& request) { return engine_for(request).name; }

std::vector<std::string> engines_in_use() {
  std::vector<std::string> names;
  for (const MatrixEngine& engine : cpu_info().matrix_engines) {
    if (engine.in_use) names.push_back(engine.name);
  }
  return names;
}

TEST_CASE("a product goes to the first engine in use that takes it") {
  const GemmRequest large{DType::f32, Precision::full, 64, 64};
  const GemmRequest mixed{DType::f32, Precision::bf16, 64, 64};
  const GemmRequest decoding{DType::f32, Precision::full, 16, 64, DType::bf16, true, true};
  for (const std::string& target : detail::vector_targets()) {
    CAPTURE(target);
    const UseSettings settings(
        {.vector_target = target, .blas_only = false, .emulates_bf16 = true});
    const bool has_microkernel = target == "AVX2" || target == "AVX3";
    CHECK(cpu_info().tile_kernel == has_microkernel);
    CHECK(engine_name(large) == (has_microkernel ? "f32-microkernel" : "openblas"));
    CHECK(engine_name(mixed) == "bf16-emulated");
    CHECK(engine_name(decoding) == "gemv");
    CHECK(engine_name({DType::f32, Precision::bf16, 3, 64}) == "openblas");
    CHECK(engine_name({DType::f64, Precision::bf16, 64, 64}) == "openblas");
    CHECK(engines_in_use().size() == (has_microkernel ? 4 : 3));
  }
  const UseSettings settings({.blas_only = true});
  CHECK(engines_in_use() == std::vector<std::string>{"gemv", "openblas"});
  CHECK(engine_name(large) == "openblas");
  CHECK(engine_name(mixed) == "openblas");
}

TEST_CASE("no engine and no kernel takes a dtype for another") {
  using namespace detail::host;
  const auto unknown = static_cast<DType>(200);
  const auto any_kernel = [](auto /*element*/) {};
  CHECK_REFUSED(engine_name({DType::i64, Precision::full, 64, 64}),
                "no matrix engine multiplies i64");
  CHECK_REFUSED(engine_name({unknown, Precision::full, 64, 64}), "no dtype with the number 200");
  CHECK_REFUSED(with_floating_type(DType::i64, any_kernel), "must be floating");
  CHECK_REFUSED(with_floating_type(unknown, any_kernel), "no dtype with the number 200");
  CHECK_REFUSED(with_element_type(unknown, any_kernel), "no dtype with the number 200");
  CHECK_REFUSED(with_stored_type(unknown, any_kernel), "no dtype with the number 200");
}

TEST_CASE("a weight in a dtype that no engine reads is decoded a block at a time") {
  const DType dtype = GENERATE(DType::f16, DType::f8_e4m3);
  const Tensor weight = cast(normal(Key(1), {1030, 1100}), dtype);
  const Tensor decoded = cast(weight, DType::f32);
  for (const Dim rows : {1, 20}) {
    const Tensor x = normal(Key(2), {rows, 1100});
    release_cached_memory();
    const Tensor y = linear(x, weight);
    CHECK(memory_stats().peak_bytes - memory_stats().live_bytes < 2 * weight.numel());
    CHECK_CLOSE(y, linear(x, decoded), 1e-4);
  }
}

}  // namespace
}  // namespace reel::test
