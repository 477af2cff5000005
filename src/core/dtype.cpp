#include "reel/dtype.hpp"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "core/codecs.hpp"
#include "core/require.hpp"

namespace reel {

using namespace detail;

static_assert(std::all_of(dtype_table.begin(), dtype_table.end(),
                          [](const DTypeTraits& row) { return &row == &traits_of(row.dtype); }),
              "the rows must be in the enum's order");

void detail::refuse_unknown(DType dtype) {
  refuse("there is no dtype with the number {}", static_cast<int>(dtype));
}

void detail::refuse_quantized(DType dtype) {
  refuse("{} is stored in blocks of {}, not element by element; cast it to f32 first", dtype,
         block_length(dtype));
}

void detail::refuse_storage_only(DType dtype) {
  refuse("{} is for storage; cast it to {} to compute", dtype, compute_dtype(dtype));
}

bool Scalar::fits(DType dtype) const {
  if (is_floating(dtype)) return true;
  if (dtype == DType::boolean) return real_ == 0 || real_ == 1;
  const bool fits_i64 = is_integer_ || (std::trunc(real_) == real_ && std::abs(real_) < 0x1p63);
  if (!fits_i64) return false;
  const Codec* codec = traits_of(dtype).codec;
  if (codec == nullptr) return true;
  Dim value = as<Dim>();
  alignas(Dim) std::array<std::byte, sizeof(Dim)> stored{};
  codec->encode(reinterpret_cast<std::byte*>(&value), 1, stored.data());
  codec->decode(stored.data(), 1, reinterpret_cast<std::byte*>(&value));
  return value == as<Dim>();
}

std::string to_string(DType dtype) { return traits_of(dtype).name; }

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace reel
