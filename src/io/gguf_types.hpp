#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "reel/shape.hpp"

namespace reel::detail {

constexpr std::string_view gguf_magic = "GGUF";
constexpr std::uint32_t gguf_version = 3;
constexpr Dim gguf_alignment = 32;

/// The types of a key's value.
enum class GgufValue : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  flag,
  text,
  list,
  u64,
  i64,
  f64
};

/// The types of tensors, by their numbers. Those that reel has go by the names in its dtype table.
inline constexpr auto gguf_tensor_types = std::to_array<std::string_view>(
    {"F32",   "F16",        "Q4_0",       "Q4_1",       "Q4_2",     "Q4_3",     "Q5_0",
     "Q5_1",  "Q8_0",       "Q8_1",       "Q2_K",       "Q3_K",     "Q4_K",     "Q5_K",
     "Q6_K",  "Q8_K",       "IQ2_XXS",    "IQ2_XS",     "IQ3_XXS",  "IQ1_S",    "IQ4_NL",
     "IQ3_S", "IQ2_S",      "IQ4_XS",     "I8",         "I16",      "I32",      "I64",
     "F64",   "IQ1_M",      "BF16",       "Q4_0_4_4",   "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",
     "TQ2_0", "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",    "NVFP4"});

}  // namespace reel::detail
