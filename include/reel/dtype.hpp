#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace reel {

/// Ops compute in the first four. The others are for storage: they can be cast, viewed, joined,
/// indexed, saved and loaded, and have no gradient. `linear` and the ops built on it, `embedding`
/// and the norms take the floating ones as the weights for f32 activations.
///
/// Those from q8_0 on are quantized, as in GGUF: a block of 32 or 256 neighbours along the last
/// axis holds small integers and their scales. No view of such a tensor may cut a block.
enum class DType : std::uint8_t {
  f32,
  f64,
  i64,
  boolean,
  bf16,
  f16,
  f8_e4m3,
  f8_e5m2,
  i8,
  i16,
  i32,
  u8,
  u16,
  u32,
  u64,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q4_k,
  q5_k,
  q6_k,
};

namespace detail {

struct Codec;
extern const Codec bf16_codec, f16_codec, f8_e4m3_codec, f8_e5m2_codec, i8_codec, i16_codec,
    i32_codec, u8_codec, u16_codec, u32_codec, u64_codec, q8_0_codec, q4_0_codec, q4_1_codec,
    q5_0_codec, q5_1_codec, q4_k_codec, q5_k_codec, q6_k_codec;

struct DTypeTraits {
  DType dtype;
  const char* name;
  const char* safetensors_name;
  /// Those of one block.
  std::int64_t bytes;
  /// What its values are widened to for arithmetic.
  DType computed_in;
  /// Converts to and from `computed_in`. Null where that is the dtype itself.
  const Codec* codec;
  /// The elements in one block.
  std::int64_t block = 1;
};

/// A row for each dtype, in the enum's order. It is here because `size_of` is constexpr.
inline constexpr auto dtype_table = std::to_array<DTypeTraits>({
    {DType::f32, "f32", "F32", 4, DType::f32, nullptr},
    {DType::f64, "f64", "F64", 8, DType::f64, nullptr},
    {DType::i64, "i64", "I64", 8, DType::i64, nullptr},
    {DType::boolean, "bool", "BOOL", 1, DType::boolean, nullptr},
    {DType::bf16, "bf16", "BF16", 2, DType::f32, &bf16_codec},
    {DType::f16, "f16", "F16", 2, DType::f32, &f16_codec},
    {DType::f8_e4m3, "f8_e4m3", "F8_E4M3", 1, DType::f32, &f8_e4m3_codec},
    {DType::f8_e5m2, "f8_e5m2", "F8_E5M2", 1, DType::f32, &f8_e5m2_codec},
    {DType::i8, "i8", "I8", 1, DType::i64, &i8_codec},
    {DType::i16, "i16", "I16", 2, DType::i64, &i16_codec},
    {DType::i32, "i32", "I32", 4, DType::i64, &i32_codec},
    {DType::u8, "u8", "U8", 1, DType::i64, &u8_codec},
    {DType::u16, "u16", "U16", 2, DType::i64, &u16_codec},
    {DType::u32, "u32", "U32", 4, DType::i64, &u32_codec},
    {DType::u64, "u64", "U64", 8, DType::i64, &u64_codec},
    {DType::q8_0, "q8_0", "Q8_0", 34, DType::f32, &q8_0_codec, 32},
    {DType::q4_0, "q4_0", "Q4_0", 18, DType::f32, &q4_0_codec, 32},
    {DType::q4_1, "q4_1", "Q4_1", 20, DType::f32, &q4_1_codec, 32},
    {DType::q5_0, "q5_0", "Q5_0", 22, DType::f32, &q5_0_codec, 32},
    {DType::q5_1, "q5_1", "Q5_1", 24, DType::f32, &q5_1_codec, 32},
    {DType::q4_k, "q4_k", "Q4_K", 144, DType::f32, &q4_k_codec, 256},
    {DType::q5_k, "q5_k", "Q5_K", 176, DType::f32, &q5_k_codec, 256},
    {DType::q6_k, "q6_k", "Q6_K", 210, DType::f32, &q6_k_codec, 256},
});

[[noreturn]] void refuse_unknown(DType dtype);
[[noreturn]] void refuse_quantized(DType dtype);

constexpr const DTypeTraits& traits_of(DType dtype) {
  const auto row = static_cast<std::size_t>(dtype);
  if (row >= dtype_table.size()) refuse_unknown(dtype);
  return dtype_table[row];
}

}  // namespace detail

/// The dtype to cast to for arithmetic: f32 or i64 for one that is for storage, and else its own.
constexpr DType compute_dtype(DType dtype) { return detail::traits_of(dtype).computed_in; }

constexpr bool is_storage_only(DType dtype) { return compute_dtype(dtype) != dtype; }

constexpr bool is_floating(DType dtype) {
  return compute_dtype(dtype) == DType::f32 || dtype == DType::f64;
}

/// The elements that are stored together: 1, unless the dtype is quantized.
constexpr std::int64_t block_length(DType dtype) { return detail::traits_of(dtype).block; }

constexpr bool is_quantized(DType dtype) { return block_length(dtype) > 1; }

/// The bytes in one element. Throws for a quantized dtype.
constexpr std::int64_t size_of(DType dtype) {
  if (is_quantized(dtype)) detail::refuse_quantized(dtype);
  return detail::traits_of(dtype).bytes;
}

/// The bytes in `count` elements, which are whole blocks.
constexpr std::int64_t size_of(DType dtype, std::int64_t count) {
  const detail::DTypeTraits& row = detail::traits_of(dtype);
  return (row.block > 1 ? count / row.block : count) * row.bytes;
}

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> ||
    std::is_same_v<T, std::int64_t> || std::is_same_v<T, bool>;

template <Element T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::f32;
  if (std::is_same_v<T, double>) return DType::f64;
  return std::is_same_v<T, bool> ? DType::boolean : DType::i64;
}

/// A C++ number on its way into a tensor. Integers that an i64 holds stay exact.
class Scalar {
 public:
  template <class T>
  requires std::is_arithmetic_v<T>
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)), is_integer_(std::is_integral_v<T>) {
    if constexpr (std::is_integral_v<T>) integer_ = static_cast<std::int64_t>(value);
    if (std::is_unsigned_v<T> && integer_ < 0) is_integer_ = false;
  }

  template <Element T>
  constexpr T as() const {
    return is_integer_ ? static_cast<T>(integer_) : static_cast<T>(real_);
  }

  /// Whether `dtype` can hold the value. A floating dtype holds any, by rounding, and u64 those
  /// that i64 holds too.
  bool fits(DType dtype) const;

 private:
  double real_;
  std::int64_t integer_ = 0;
  bool is_integer_;
};

std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace reel
