#include "io/checksum.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstring>

namespace reel::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "files are written in the host's order");

/// tables[k][b] is the remainder of byte b followed by k zero bytes, so eight bytes go at once.
constexpr auto tables = [] {
  constexpr std::uint32_t polynomial = 0xEDB88320;
  std::array<std::array<std::uint32_t, 256>, 8> result{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t remainder = byte;
    for (auto& table : result) {
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ (remainder & 1) * polynomial;
      table[byte] = remainder;
    }
  }
  return result;
}();

}  // namespace

void Checksum::add_number(std::uint64_t number) {
  const std::uint64_t word = number ^ remainder_;
  std::uint32_t remainder = 0;
  for (std::size_t k = 0; k < 8; ++k) remainder ^= tables[7 - k][(word >> (8 * k)) & 0xFF];
  remainder_ = remainder;
}

void Checksum::add_bytes(std::string_view bytes) {
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    add_number(word);
  }
  for (const char byte : bytes) {
    remainder_ = (remainder_ >> 8) ^ tables[0][(remainder_ ^ byte) & 0xFF];
  }
}

void Checksum::add_string(std::string_view text) {
  add_number(text.size());
  add_bytes(text);
}

std::string Checksum::digits() const { return fmt::format("{:08x}", ~remainder_); }

}  // namespace reel::detail
