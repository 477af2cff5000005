#include "reel/dtype.hpp"

#include <cmath>
#include <ostream>

namespace reel {

bool Scalar::fits(DType dtype) const {
  if (is_floating(dtype)) return true;
  if (dtype == DType::boolean) return real_ == 0 || real_ == 1;
  return is_integer_ || (std::trunc(real_) == real_ && std::abs(real_) < 0x1p63);
}

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::f32: return "f32";
    case DType::f64: return "f64";
    case DType::bf16: return "bf16";
    case DType::i64: return "i64";
    case DType::boolean: return "bool";
  }
  return "unknown dtype";
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace reel
