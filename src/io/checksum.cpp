#include "io/checksum.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <bit>

namespace reel::detail {

static_assert(std::endian::native == std::endian::little, "files are written in the host's order");

void Checksum::add_bytes(std::string_view bytes) {
  // zlib takes a null pointer for a request to start again.
  if (bytes.empty()) return;
  crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void Checksum::add_number(std::uint64_t number) {
  add_bytes({reinterpret_cast<const char*>(&number), sizeof number});
}

void Checksum::add_string(std::string_view text) {
  add_number(text.size());
  add_bytes(text);
}

std::string Checksum::digits() const { return fmt::format("{:08x}", crc_); }

}  // namespace reel::detail
