#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reel::detail {

/// The CRC-32 of zlib, gzip and PNG, over all that has been added.
class Checksum {
 public:
  void add_bytes(std::string_view bytes);
  /// As eight bytes, the least significant first.
  void add_number(std::uint64_t number);
  /// Its length and then its bytes, so that the boundary between two strings counts.
  void add_string(std::string_view text);

  /// Eight lower-case hexadecimal digits.
  std::string digits() const;

 private:
  std::uint32_t crc_ = 0;
};

}  // namespace reel::detail
