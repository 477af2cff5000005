#include "cpu/gemm/engines.hpp"

#include "core/tensor_impl.hpp"
#include "cpu/element_types.hpp"
#include "cpu/gemm/cpu_facts.hpp"
#include "cpu/gemm/threading.hpp"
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
    const UseSettings settings({.vector_target = target,
                                .blas_only = false,
                                .emulates_bf16 = true,
                                .bf16_instructions = detail::Bf16Instructions::faster_dot});
    const bool has_microkernel = target == "AVX2" || target == "AVX3" || target == "NEON";
    CHECK(cpu_info().tile_kernel == has_microkernel);
    CHECK(engine_name(large) == (has_microkernel ? "f32-microkernel" : "openblas"));
    CHECK(engine_name(mixed) == "bf16-emulated");
    CHECK(engine_name(decoding) == "gemv");
    CHECK(engine_name({DType::f32, Precision::bf16, 3, 64}) == "openblas");
    const bool stands_in =
        target.starts_with("AVX") && detail::host::predates_avx2(cpu_info().blas_kernel);
    CHECK(engine_name({DType::f64, Precision::bf16, 64, 64}) ==
          (stands_in ? "f64-microkernel" : "openblas"));
    detail::set_bf16_instructions(detail::Bf16Instructions::amx);
    CHECK(engine_name(mixed) == "amx-emulated");
  }
  const UseSettings settings({.blas_only = true});
  // OpenBLAS has no product for quantized weights.
  std::vector<std::string> in_use = engines_in_use();
  std::erase(in_use, "int8-dot");
  CHECK(in_use == std::vector<std::string>{"int8", "gemv", "openblas"});
  CHECK(engine_name(large) == "openblas");
  CHECK(engine_name(mixed) == "openblas");
}

TEST_CASE("bf16 dot products are chosen only on cores where they beat f32, and AMX on none") {
  using detail::host::CpuFacts;
  using Designer = CpuFacts::Designer;
  const CpuFacts emerald_rapids{Designer::intel, true, true};
  const CpuFacts cooper_lake{Designer::intel, true};
  const CpuFacts zen_3{Designer::amd, false};
  const CpuFacts zen_4{Designer::amd, true};
  const CpuFacts neoverse_v2{Designer::arm, true};
  const CpuFacts unknown{Designer::other, true};
  for (const CpuFacts& cpu : {zen_4, neoverse_v2}) CHECK(bf16_dot_beats_f32(cpu));
  for (const CpuFacts& cpu : {emerald_rapids, cooper_lake, zen_3, unknown}) {
    CHECK_FALSE(bf16_dot_beats_f32(cpu));
  }

  const UseSettings settings({.vector_target = "",
                              .blas_only = false,
                              .emulates_bf16 = false,
                              .bf16_instructions = detail::Bf16Instructions::faster_dot});
  const bool is_faster = bf16_dot_beats_f32(detail::host::this_cpu());
  CHECK(cpu_info().bf16_products == is_faster);
  CHECK((engine_name({DType::f32, Precision::bf16, 64, 64}) == "bf16-dot") == is_faster);
}

/// Whole numbers, whose products and sums are exact in any order.
Tensor whole_matrix(std::uint64_t seed, const Shape& shape, DType dtype, bool is_transposed) {
  const Tensor x = cast(randint(Key(seed), shape, -3, 4), dtype);
  return is_transposed ? transpose(contiguous(transpose(x))) : x;
}

Tensor product_on_blas(const Tensor& a, const Tensor& b) {
  const UseSettings settings({.blas_only = true});
  return matmul(a, b);
}

TEST_CASE("the f64 microkernel stands in for OpenBLAS's old kernels, and is right") {
  using namespace detail::host;
  CHECK(predates_avx2("Prescott"));
  for (const char* kernel : {"Haswell", "Zen", "SkylakeX", "neoversen1"}) {
    CHECK_FALSE(predates_avx2(kernel));
  }
  const GemmEngine& engine = *std::ranges::find_if(gemm_engines(), [](const GemmEngine& each) {
    return std::string_view(each.name) == "f64-microkernel";
  });
  for (const std::string& target : detail::vector_targets()) {
    const UseSettings settings({.threads = 3, .vector_target = target});
    if (!engine.is_supported()) continue;
    for (const Shape& sizes : {Shape{4, 1, 8}, Shape{64, 64, 64}, Shape{137, 401, 203}}) {
      for (const int layout : {0, 1, 2, 3}) {
        CAPTURE(target, sizes, layout);
        const Tensor a = whole_matrix(1, {sizes[0], sizes[1]}, DType::f64, layout % 2 == 1);
        const Tensor b = whole_matrix(2, {sizes[1], sizes[2]}, DType::f64, layout / 2 == 1);
        const Tensor out = ones({sizes[0], sizes[2]}, in_f64);
        multiply_on_threads(
            engine, {detail::view(a), detail::view(b), detail::view(out), detail::view(out)});
        CHECK(same_bits(out, product_on_blas(a, b) + 1));
      }
    }
  }
}

TEST_CASE("a large matrix times a few vectors is read in place, on either side and in any layout") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  // The depths that are cut have one stretch and a rest, or several.
  const Shape sizes = GENERATE(Shape{1, 67, 131}, Shape{3, 3077, 21}, Shape{133, 1024, 1},
                               Shape{17, 33'001, 7}, Shape{3001, 19, 2});
  const UseSettings settings({.threads = 3, .blas_only = false});
  for (const int layout : {0, 1, 2, 3}) {
    CAPTURE(dtype, sizes, layout);
    const Tensor a = whole_matrix(1, {sizes[0], sizes[1]}, dtype, layout % 2 == 1);
    const Tensor b = whole_matrix(2, {sizes[1], sizes[2]}, dtype, layout / 2 == 1);
    const Tensor bias = whole_matrix(3, {sizes[2]}, dtype, false);
    const Tensor want = product_on_blas(a, b);
    const Dim in_place = count_path(Path::gemv, [&] { CHECK_CLOSE(matmul(a, b), want, 0); });
    CHECK((in_place == 1) == cpu_info().tile_kernel);
    CHECK_CLOSE(add_linear(want + 1, a, transpose(b), bias), 2 * want + 1 + bias, 0);

    const Tensor inexact = a / 7;
    const Tensor threaded = matmul(inexact, b);
    const UseSettings alone({.threads = 1});
    CHECK(same_bits(matmul(inexact, b), threaded));
  }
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
