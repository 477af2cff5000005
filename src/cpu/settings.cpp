#include "cpu/settings.hpp"

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "cpu/gemm/cpu_facts.hpp"
#include "cpu/gemm/engine_functions.hpp"
#include "cpu/gemm/engines.hpp"
#include "reel/runtime.hpp"

namespace reel {
namespace detail {
namespace {

std::atomic<bool> only_blas{false};
std::atomic<bool> emulated_bf16{false};
std::atomic<Bf16Instructions> chosen_bf16{Bf16Instructions::faster_dot};

struct GemmSetting {
  std::string_view name;
  bool only_blas = false;
  bool is_emulated = false;
  Bf16Instructions instructions = Bf16Instructions::faster_dot;
};

constexpr auto gemm_settings = std::to_array<GemmSetting>({
    {.name = ""},
    {.name = "blas", .only_blas = true},
    {.name = "bf16_dot", .instructions = Bf16Instructions::dot},
    {.name = "amx", .instructions = Bf16Instructions::amx},
    {.name = "emulate_bf16", .is_emulated = true},
    {.name = "emulate_amx", .is_emulated = true, .instructions = Bf16Instructions::amx},
});

void apply_gemm_setting(std::string_view name) {
  const auto* setting = std::find_if(gemm_settings.begin(), gemm_settings.end(),
                                     [&](const GemmSetting& known) { return known.name == name; });
  require(setting != gemm_settings.end(),
          "REEL_GEMM must be blas, bf16_dot, amx, emulate_bf16, emulate_amx or unset, not '{}'",
          name);
  if (!setting->is_emulated && setting->instructions == Bf16Instructions::dot) {
    require(host::this_cpu().has_bf16_dot,
            "REEL_GEMM=bf16_dot needs a CPU with bf16 dot products; emulate_bf16 runs on any");
  }
  if (!setting->is_emulated && setting->instructions == Bf16Instructions::amx) {
    require(host::this_cpu().has_amx_bf16,
            "REEL_GEMM=amx needs a CPU with AMX-BF16; emulate_amx runs on any");
    require(host::may_use_amx(), "REEL_GEMM=amx: the system does not let this process use AMX");
  }
  only_blas = setting->only_blas;
  emulated_bf16 = setting->is_emulated;
  chosen_bf16 = setting->instructions;
}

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

Bf16Instructions bf16_instructions() { return chosen_bf16.load(std::memory_order_relaxed); }
void set_bf16_instructions(Bf16Instructions instructions) {
  cpu();
  chosen_bf16 = instructions;
}

bool emulates_bf16() { return emulated_bf16.load(std::memory_order_relaxed); }
void set_emulates_bf16(bool emulates) {
  cpu();
  emulated_bf16 = emulates;
}

void apply_environment() {
  apply_gemm_setting(environment("REEL_GEMM"));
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
