#include "cpu/settings.hpp"

#include <hwy/highway.h>

#include <atomic>
#include <cstdlib>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "cpu/gemm/engine_functions.hpp"
#include "cpu/gemm/engines.hpp"
#include "reel/runtime.hpp"

namespace reel {
namespace detail {
namespace {

std::atomic<bool> only_blas{false};
std::atomic<bool> emulated_bf16{false};

/// The targets are found before any is forced, which hides the others.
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
  // The back end reads the environment as it is made, which may change the vector target.
  cpu();
  CpuInfo info{running_vector_target(), host::openblas_kernel_name()};
  for (const host::GemmEngine& engine : host::gemm_engines()) {
    if (!engine.is_supported()) continue;
    info.matrix_engines.push_back({engine.name, engine.description, engine.is_enabled()});
    if (!engine.is_enabled() || engine.path != Path::microkernel) continue;
    (engine.precision == Precision::bf16 ? info.bf16_products : info.tile_kernel) = true;
  }
  return info;
}

}  // namespace reel
