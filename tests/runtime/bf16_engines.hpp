#pragma once

#include "support/checks.hpp"
#include "support/settings.hpp"

namespace reel::test {

/// Runs `check` on each way of multiplying in bf16 that this CPU has: emulated on each vector
/// target, and with the real dot product if there is one. Real AMX runs only under REEL_GEMM=amx.
inline void with_each_bf16_kernel(const std::function<void()>& check) {
  using detail::Bf16Instructions;
  const bool may_use_amx = detail::bf16_instructions() == Bf16Instructions::amx;
  const bool has_real_amx = may_use_amx && !detail::emulates_bf16();
  for (const std::string& target : detail::vector_targets()) {
    for (const bool amx : {false, true}) {
      for (const bool emulated : {true, false}) {
        if (amx && !emulated && !has_real_amx) continue;
        CAPTURE(target, amx, emulated);
        const UseSettings settings(
            {.vector_target = target,
             .blas_only = false,
             .emulates_bf16 = emulated,
             .bf16_instructions = amx ? Bf16Instructions::amx : Bf16Instructions::dot});
        if (emulated || cpu_info().bf16_products) check();
      }
    }
  }
}

}  // namespace reel::test
