// Chooses a file's decoder. libsndfile reads what is left of a truncated WAV or a damaged Ogg
// without a word, so their structure is checked here first.
#include <algorithm>
#include <array>

#include "core/require.hpp"
#include "media/sound_decoder.hpp"

namespace reel::detail {
namespace {

/// A program that writes to a pipe cannot go back to fill in the length, and gives one at or just
/// under 2^31 or 2^32.
bool is_unknown_length(std::uint64_t length) {
  return (length >= 0x7FFF0000 && length <= 0x80000000) || length >= 0xFFFF0000;
}

std::unique_ptr<SoundDecoder> open_wav(const MediaFile& file) {
  constexpr std::uint64_t mp3_codec = 0x55;
  const ByteOrder order =
      file.bytes(file.start(), 4) == "RIFX" ? ByteOrder::big : ByteOrder::little;
  bool holds_mp3 = false;
  std::uint64_t long_length = 0;
  for (Dim body = file.start() + 20; body <= file.size();) {
    const std::string chunk = file.bytes(body - 8, 24);
    const std::uint64_t length = number_at(chunk, 4, 4, order);
    if (chunk.starts_with("fmt ")) holds_mp3 = number_at(chunk, 8, 2, order) == mp3_codec;
    if (chunk.starts_with("ds64")) long_length = number_at(chunk, 16, 8, order);
    if (chunk.starts_with("data")) {
      const std::uint64_t left = file.size() - body;
      if ((is_unknown_length(length) ? long_length : length) > left) file.reject_as_truncated();
      if (holds_mp3) return mp3_decoder(file, body, body + std::min(length, left));
      break;
    }
    // What is not a chunk's name is left to libsndfile, which knows the faults of many writers.
    if (chunk[0] < ' ') break;
    body += 8 + length + length % 2;
  }
  if (holds_mp3) file.reject_as_damaged("it has no data chunk");
  return sndfile_decoder(file);
}

/// A CRC-32 that, unlike zlib's, takes the high bit first and inverts nothing.
std::uint32_t ogg_checksum(std::string_view page) {
  static constexpr auto remainders = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      std::uint32_t rest = byte << 24;
      for (int bit = 0; bit < 8; ++bit) rest = (rest << 1) ^ ((rest >> 31) * 0x04C11DB7);
      table[byte] = rest;
    }
    return table;
  }();
  std::uint32_t sum = 0;
  for (const unsigned char byte : page) sum = (sum << 8) ^ remainders[(sum >> 24) ^ byte];
  return sum;
}

/// The last page need not be marked as the last, since voice recorders often leave that out.
void check_ogg_pages(const MediaFile& file) {
  constexpr std::size_t header = 27;
  constexpr std::size_t checksum_place = 22;
  bool has_ended = false;
  for (Dim offset = file.start(); offset < file.size();) {
    const std::string head = file.bytes(offset, header + 255);
    if (has_ended && !head.starts_with("OggS")) return;  // A tag, or padding.
    if (head.size() < header) file.reject_as_truncated();
    if (!head.starts_with("OggS")) file.reject_as_damaged("a page is missing");
    const bool begins_stream = (head[5] & 2) != 0;
    if (has_ended && begins_stream)
      file.reject("it is a chain of Ogg streams; reel reads only one");
    has_ended = (head[5] & 4) != 0;

    const std::size_t segments = number_at(head, header - 1, 1, ByteOrder::little);
    Dim length = header + segments;
    for (const unsigned char bytes : head.substr(header, segments)) length += bytes;
    if (length > file.size() - offset) file.reject_as_truncated();
    const std::string page = file.bytes(offset, length).replace(checksum_place, 4, 4, '\0');
    if (ogg_checksum(page) != number_at(head, checksum_place, 4, ByteOrder::little)) {
      file.reject_as_damaged(fmt::format("the page at byte {} fails its checksum", offset));
    }
    offset += length;
  }
}

}  // namespace

std::unique_ptr<SoundDecoder> open_sound(const MediaFile& file) {
  switch (file.format()) {
    case MediaFormat::wav: return open_wav(file);
    case MediaFormat::flac: return sndfile_decoder(file);
    case MediaFormat::ogg: check_ogg_pages(file); return sndfile_decoder(file);
    case MediaFormat::mp3: return mp3_decoder(file, file.start(), file.size());
    default: file.reject_format("sound in WAV, FLAC, Ogg and MP3");
  }
}

}  // namespace reel::detail
