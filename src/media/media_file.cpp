#include "media/media_file.hpp"

#include <algorithm>
#include <array>

#include "core/require.hpp"

namespace reel::detail {
namespace {

struct Signature {
  /// '?' stands for any byte.
  std::string_view start;
  const char* name;
  MediaFormat format = MediaFormat::other;
};

/// The first that fits decides. Those that are not read are here to be named in a message.
constexpr auto signatures = std::to_array<Signature>({
    {"\xFF\xD8\xFF", "JPEG", MediaFormat::jpeg},
    {"\x89PNG", "PNG", MediaFormat::png},
    {"RIFF????WAVE", "WAV", MediaFormat::wav},
    {"RIFX????WAVE", "WAV", MediaFormat::wav},
    {"RF64????WAVE", "WAV", MediaFormat::wav},
    {"fLaC", "FLAC", MediaFormat::flac},
    {"OggS", "Ogg", MediaFormat::ogg},
    {"GIF8", "GIF"},
    {"RIFF????WEBP", "WebP"},
    {"RIFF????AVI ", "AVI"},
    {"????ftyphei", "HEIC"},
    {"????ftypmif1", "HEIC"},
    {"????ftypavi", "AVIF"},
    {"????ftypM4A", "M4A"},
    {"????ftyp", "MP4"},
    {"????JXL ", "JPEG XL"},
    {"\xFF\x0A", "JPEG XL"},
    {"????jP  ", "JPEG 2000"},
    {{"II*\0", 4}, "TIFF"},
    {{"MM\0*", 4}, "TIFF"},
    {{"BM????\0\0", 8}, "BMP"},
    {"%PDF", "PDF"},
    {"<svg", "SVG"},
    {"FORM????AIF", "AIFF"},
    {"caff", "CAF"},
    {"#!AMR", "AMR"},
    {"\xFF\xF1", "AAC"},
    {"\xFF\xF9", "AAC"},
    {"\x1A\x45\xDF\xA3", "WebM or Matroska"},
    {"\x30\x26\xB2\x75", "WMA"},
    {"version https://git-lfs", "a Git LFS pointer"},
});

bool fits(const Signature& signature, std::string_view head) {
  return head.size() >= signature.start.size() &&
         std::equal(signature.start.begin(), signature.start.end(), head.begin(),
                    [](char wanted, char found) { return wanted == '?' || wanted == found; });
}

/// Eleven set bits and layer II or III, after any padding.
bool starts_with_mpeg_frame(std::string_view head) {
  const std::size_t first = head.find_first_not_of('\0');
  const std::uint64_t header = number_at(head, first, 2, ByteOrder::big) & 0xFFE6;
  return header == 0xFFE2 || header == 0xFFE4;
}

/// The bytes of the ID3v2 tag that `head` starts with, or 0.
Dim id3_length(std::string_view head) {
  constexpr Dim header = 10;
  if (head.size() < header || !head.starts_with("ID3")) return 0;
  Dim length = 0;
  for (const char seven_bits : head.substr(6, 4)) length = (length << 7) | (seven_bits & 0x7F);
  const bool has_footer = (head[5] & 0x10) != 0;
  return header + length + (has_footer ? header : 0);
}

/// Opening a pipe would wait for its writer.
std::string unless_pipe(const std::string& path) {
  std::error_code absent;
  require(!std::filesystem::is_fifo(path, absent), "cannot read '{}': it is a pipe", path);
  return path;
}

}  // namespace

std::uint64_t number_at(std::string_view bytes, std::size_t offset, std::size_t count,
                        ByteOrder order) {
  const std::string_view digits = bytes.substr(std::min(offset, bytes.size()), count);
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    const char digit = digits[order == ByteOrder::big ? i : digits.size() - 1 - i];
    number = (number << 8) | static_cast<unsigned char>(digit);
  }
  return number;
}

MediaFile::MediaFile(const std::string& path) : file_(unless_pipe(path)), size_(file_.size()) {
  if (size_ == 0) reject("it is empty");
  while (const Dim length = id3_length(bytes(start_, 10))) start_ += length;
  if (start_ >= size_) reject_as_truncated();

  const std::string head = bytes(start_, 4096);
  const auto* found = std::find_if(signatures.begin(), signatures.end(),
                                   [&](const Signature& row) { return fits(row, head); });
  if (found != signatures.end()) {
    format_ = found->format;
    format_name_ = found->name;
  } else if (start_ > 0 || starts_with_mpeg_frame(head)) {
    format_ = MediaFormat::mp3;
    format_name_ = "MP3";
  }
}

std::string MediaFile::bytes(Dim offset, Dim count) const {
  return offset < size_ ? file_.read(offset, std::min(count, size_ - offset)) : "";
}

Stream MediaFile::stream() const {
  Stream stream(std::fopen(path().c_str(), "rbe"));
  if (stream == nullptr) refuse_with_errno("read", path());
  return stream;
}

void MediaFile::reject(std::string_view reason) const {
  refuse("cannot read '{}': {}", path(), reason);
}

void MediaFile::reject_as_truncated() const { reject("it is truncated"); }

void MediaFile::reject_as_damaged(std::string_view cause) const {
  reject(fmt::format("it is damaged, or a kind of {} that is not supported ({})", format_name_,
                     cause));
}

void MediaFile::reject_format(std::string_view supported) const {
  reject(fmt::format("it is {}; reel reads {}",
                     format_name_ != nullptr ? format_name_ : "in no known format", supported));
}

}  // namespace reel::detail
