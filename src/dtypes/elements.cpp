// The codecs of the dtypes that store each element by itself.
#include <limits>
#include <utility>

#include "core/codecs.hpp"
#include "dtypes/small_floats.hpp"

namespace reel::detail {
namespace {

template <class Integer>
struct IntegerFormat {
  using Stored = Integer;
  using Wide = Dim;

  template <class To>
  static To saturate(auto value) {
    using Limits = std::numeric_limits<To>;
    if (std::cmp_less(value, Limits::min())) return Limits::min();
    return std::cmp_greater(value, Limits::max()) ? Limits::max() : static_cast<To>(value);
  }
  static Wide decode(Stored value) { return saturate<Wide>(value); }
  static Stored encode(Wide value) { return saturate<Stored>(value); }
};

template <class Format>
constexpr Codec codec_of() {
  using Stored = typename Format::Stored;
  using Wide = typename Format::Wide;
  return {[](const std::byte* stored, Dim count, std::byte* wide) {
            const auto* from = reinterpret_cast<const Stored*>(stored);
            auto* to = reinterpret_cast<Wide*>(wide);
            for (Dim i = 0; i < count; ++i) to[i] = Format::decode(from[i]);
          },
          [](const std::byte* wide, Dim count, std::byte* stored) {
            const auto* from = reinterpret_cast<const Wide*>(wide);
            auto* to = reinterpret_cast<Stored*>(stored);
            for (Dim i = 0; i < count; ++i) to[i] = Format::encode(from[i]);
          }};
}

}  // namespace

constinit const Codec bf16_codec = codec_of<Bf16Format>();
constinit const Codec f16_codec = codec_of<F16Format>();
constinit const Codec f8_e4m3_codec = codec_of<SmallFloatFormat<std::uint8_t, 4, false>>();
constinit const Codec f8_e5m2_codec = codec_of<SmallFloatFormat<std::uint8_t, 5, true>>();
constinit const Codec i8_codec = codec_of<IntegerFormat<std::int8_t>>();
constinit const Codec i16_codec = codec_of<IntegerFormat<std::int16_t>>();
constinit const Codec i32_codec = codec_of<IntegerFormat<std::int32_t>>();
constinit const Codec u8_codec = codec_of<IntegerFormat<std::uint8_t>>();
constinit const Codec u16_codec = codec_of<IntegerFormat<std::uint16_t>>();
constinit const Codec u32_codec = codec_of<IntegerFormat<std::uint32_t>>();
constinit const Codec u64_codec = codec_of<IntegerFormat<std::uint64_t>>();

}  // namespace reel::detail
