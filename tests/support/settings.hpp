#pragma once

#include <string>

#include "cpu/paths.hpp"
#include "cpu/settings.hpp"
#include "reel/runtime.hpp"

namespace reel::test {

using detail::Path;
using detail::times_taken;

struct CpuSettings {
  Dim threads = reel::threads();
  std::string vector_target = cpu_info().vector_target;
  bool blas_only = detail::blas_only();
  bool emulates_bf16 = detail::emulates_bf16();
  detail::Bf16Instructions bf16_instructions = detail::bf16_instructions();
};

/// Changes the CPU back end's settings for as long as it lives.
class UseSettings {
 public:
  explicit UseSettings(const CpuSettings& settings) { apply(settings); }
  UseSettings(const UseSettings&) = delete;
  UseSettings& operator=(const UseSettings&) = delete;
  ~UseSettings() { apply(previous_); }

 private:
  static void apply(const CpuSettings& settings) {
    set_threads(settings.threads);
    detail::force_vector_target(settings.vector_target);
    detail::set_blas_only(settings.blas_only);
    detail::set_emulates_bf16(settings.emulates_bf16);
    detail::set_bf16_instructions(settings.bf16_instructions);
  }

  CpuSettings previous_;
};

/// How often `action` takes a path.
template <class Action>
Dim count_path(Path path, const Action& action) {
  const Dim before = times_taken(path);
  action();
  return times_taken(path) - before;
}

}  // namespace reel::test
