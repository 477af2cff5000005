#pragma once

#include <string_view>

// Engines are chosen by rules on what the CPU says of itself. A timing could come out differently
// in the next run, and so change its bits.
namespace reel::detail::host {

struct CpuFacts {
  /// Who designed the core. `arm` is the company: Neoverse and Cortex, and not Apple's cores.
  enum class Designer { other, intel, amd, arm };

  Designer designer = Designer::other;
  /// It has `vdpbf16ps` of AVX-512 BF16, or NEON's BFDOT.
  bool has_bf16_dot = false;
  /// It has AMX-TILE and AMX-BF16, and the system saves their registers.
  bool has_amx_bf16 = false;
  /// It has `vpdpbusd` of AVX-512 VNNI, or NEON's SDOT.
  bool has_int8_dot = false;
  bool has_amx_int8 = false;
};

const CpuFacts& this_cpu();

/// A bf16 dot product does the work of two multiply-adds, but only AMD's and Arm's cores issue it
/// as often as one. On Intel's it loses to f32, and an unknown core is not trusted.
constexpr bool bf16_dot_beats_f32(const CpuFacts& cpu) {
  return cpu.has_bf16_dot &&
         (cpu.designer == CpuFacts::Designer::amd || cpu.designer == CpuFacts::Designer::arm);
}

/// Says whether OpenBLAS's x86 kernels of this name are from before AVX2. It falls back to the
/// oldest on a CPU that it does not know.
bool predates_avx2(std::string_view blas_kernel);

/// The first call asks Linux to let the process use AMX's tiles, which it may refuse. That makes
/// signal frames larger for good, so nothing calls this until AMX is wanted.
bool may_use_amx();

}  // namespace reel::detail::host
