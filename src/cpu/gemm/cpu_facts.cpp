#include "cpu/gemm/cpu_facts.hpp"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/lifetime.hpp"

namespace reel::detail::host {
namespace {

CpuFacts read_cpu_facts() {
  CpuFacts cpu;
#if defined(__x86_64__)
  // This may run before the constructor that would do it.
  __builtin_cpu_init();
  if (__builtin_cpu_is("intel")) cpu.designer = CpuFacts::Designer::intel;
  if (__builtin_cpu_is("amd")) cpu.designer = CpuFacts::Designer::amd;
  cpu.has_bf16_dot = __builtin_cpu_supports("avx512bf16") != 0;
  cpu.has_int8_dot = __builtin_cpu_supports("avx512vnni") != 0;

  constexpr unsigned amx_bf16_and_tile = 1U << 22 | 1U << 24;
  constexpr unsigned saves_tiles = 1U << 17 | 1U << 18;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  // With AVX-512 in use, xgetbv is there too.
  if (cpu.has_bf16_dot && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
      (edx & amx_bf16_and_tile) == amx_bf16_and_tile) {
    const bool has_int8 = (edx & 1U << 25) != 0;
    asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    cpu.has_amx_bf16 = (eax & saves_tiles) == saves_tiles;
    cpu.has_amx_int8 = cpu.has_amx_bf16 && has_int8;
  }
#elif defined(__aarch64__)
  constexpr unsigned long hwcap_cpuid = 1UL << 11;
  constexpr unsigned long hwcap_dot = 1UL << 20;
  constexpr unsigned long hwcap2_bf16 = 1UL << 14;
  constexpr std::uint64_t arm_limited = 0x41;
  cpu.has_bf16_dot = (getauxval(AT_HWCAP2) & hwcap2_bf16) != 0;
  cpu.has_int8_dot = (getauxval(AT_HWCAP) & hwcap_dot) != 0;
  if ((getauxval(AT_HWCAP) & hwcap_cpuid) != 0) {
    std::uint64_t id = 0;
    asm volatile("mrs %0, midr_el1" : "=r"(id));
    if ((id >> 24 & 0xFF) == arm_limited) cpu.designer = CpuFacts::Designer::arm;
  }
#endif
  return cpu;
}

}  // namespace

const CpuFacts& this_cpu() {
  return per_process([] { return read_cpu_facts(); });
}

bool predates_avx2(std::string_view blas_kernel) {
  constexpr auto old_kernels = std::to_array<std::string_view>(
      {"Prescott", "Core2", "Penryn", "Dunnington", "Nehalem", "Sandybridge", "Atom", "Nano",
       "Opteron", "Opteron_SSE3", "Barcelona", "Bobcat"});
  return std::find(old_kernels.begin(), old_kernels.end(), blas_kernel) != old_kernels.end();
}

bool may_use_amx() {
#ifdef __x86_64__
  constexpr long arch_req_xcomp_perm = 0x1023;
  constexpr long xfeature_xtiledata = 18;
  return per_process(
      [] { return syscall(SYS_arch_prctl, arch_req_xcomp_perm, xfeature_xtiledata) == 0; });
#else
  return false;
#endif
}

}  // namespace reel::detail::host
