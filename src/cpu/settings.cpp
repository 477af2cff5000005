#include "cpu/settings.hpp"

#include <hwy/highway.h>

#include <atomic>
#include <cstdlib>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "cpu/product.hpp"
#include "reel/runtime.hpp"

namespace reel {
namespace detail {
namespace {

std::atomic<bool> only_blas{false};
std::atomic<bool> emulated_bf16{false};

/// Found before any target is forced, which hides the others.
const std::vector<std::int64_t>& available_targets() {
  return per_process([] { return hwy::SupportedAndGeneratedTargets(); });
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::vector<std::string> vector_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : available_targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void force_vector_target(std::string_view name) {
  std::int64_t better = 0;
  std::string names;
  for (const std::int64_t target : available_targets()) {
    if (name.empty() || name == hwy::TargetName(target)) {
      hwy::DisableTargets(better);
      hwy::GetChosenTarget().Update(hwy::SupportedTargets());
      return;
    }
    better |= target;
    names += fmt::format(" {}", hwy::TargetName(target));
  }
  refuse("there is no vector target '{}' here; there are:{}", name, names);
}

bool blas_only() {
  cpu();
  return only_blas.load(std::memory_order_relaxed);
}
void set_blas_only(bool only) {
  cpu();
  only_blas = only;
}

bool emulates_bf16() { return emulated_bf16.load(std::memory_order_relaxed); }
void set_emulates_bf16(bool emulates) {
  cpu();
  emulated_bf16 = emulates;
}

void apply_environment() {
  const std::string_view gemm = environment("REEL_GEMM");
  require(gemm.empty() || gemm == "blas" || gemm == "emulate_bf16",
          "REEL_GEMM must be blas, emulate_bf16 or unset, not '{}'", gemm);
  only_blas = gemm == "blas";
  emulated_bf16 = gemm == "emulate_bf16";
  const std::string_view target = environment("REEL_VECTOR_TARGET");
  if (!target.empty()) force_vector_target(target);
}

}  // namespace detail

CpuInfo cpu_info() {
  using namespace detail;
  const bool own = !blas_only();
  CpuInfo info{running_vector_target(), host::blas_kernel_name(), own && host::has_tile_kernel(),
               own && (emulates_bf16() || host::has_bf16_instructions())};
  auto& engines = info.matrix_engines;
  engines.push_back({"bf16-emulated",
                     "MixedPrecision's products on f32 instructions, with REEL_GEMM=emulate_bf16",
                     own && emulates_bf16()});
  if (host::has_bf16_instructions())
    engines.push_back({"bf16-dot",
                       "MixedPrecision's products, with the dot products of AVX-512 BF16",
                       own && !emulates_bf16()});
  engines.push_back({"gemv", "linear layers on up to 16 rows, as in decoding", true});
  if (host::has_tile_kernel())
    engines.push_back({"f32-microkernel", "f32 products of at least 4 rows and 8 columns", own});
  engines.push_back({"openblas", "all other products, in f32 and f64", true});
  return info;
}

}  // namespace reel
