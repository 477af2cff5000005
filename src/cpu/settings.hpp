#pragma once

#include <string>
#include <string_view>
#include <vector>

// These settings say which kernels run. The environment chooses at the start, and tests change it
// between ops.
namespace reel::detail {

/// Returns the vector targets that both this build and this CPU have, best first.
std::vector<std::string> vector_targets();

/// The name is one of `vector_targets`, or "" for the best. REEL_VECTOR_TARGET gives the first
/// choice.
void force_vector_target(std::string_view name);
const char* running_vector_target();

/// Says whether every product goes to OpenBLAS. REEL_GEMM=blas gives the first choice.
bool blas_only();
void set_blas_only(bool only);

/// MixedPrecision multiplies with these. `faster_dot` is `dot` on a CPU where that beats f32, and
/// nothing elsewhere.
enum class Bf16Instructions { faster_dot, dot, amx };

/// REEL_GEMM=bf16_dot, amx or emulate_amx gives the first choice.
Bf16Instructions bf16_instructions();
void set_bf16_instructions(Bf16Instructions instructions);

/// Says whether those instructions are emulated, slowly, so that they can be tried on any CPU.
/// REEL_GEMM=emulate_bf16 or emulate_amx gives the first choice.
bool emulates_bf16();
void set_emulates_bf16(bool emulates);

/// Reads both variables, when the back end is first used. Throws on a value it does not know.
void apply_environment();

}  // namespace reel::detail
