#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "core/require.hpp"
#include "io/files.hpp"
#include "reel/io.hpp"

namespace reel {

using namespace detail;
using namespace std::string_view_literals;

namespace {

struct Encoding {
  std::string_view byte_order_mark;
  const char* name;
};

// The first whose mark starts the file applies. UTF-32's little-endian mark starts with UTF-16's.
constexpr std::array<Encoding, 6> encodings{{{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                             {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                             {"\xFF\xFE", "UTF-16LE"},
                                             {"\xFE\xFF", "UTF-16BE"},
                                             {"\xEF\xBB\xBF", "UTF-8"},
                                             {"", "UTF-8"}}};

struct Conversion {
  /// How many bytes came before the first fault, or all of them.
  std::size_t valid_bytes = 0;
  /// Whether the fault is that the bytes end within a character.
  bool is_cut = false;
};

/// Passes the converted text to `sink` in pieces, up to the first fault.
Conversion convert(std::string_view bytes, const char* from, const char* to, const auto& sink) {
  iconv_t opened = iconv_open(to, from);
  require(reinterpret_cast<std::intptr_t>(opened) != -1, "this system cannot convert {} to {}",
          from, to);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  char* input = const_cast<char*>(bytes.data());
  std::size_t left = bytes.size();
  std::array<char, 1 << 14> block{};
  int fault = E2BIG;
  while (fault == E2BIG) {
    char* output = block.data();
    std::size_t room = block.size();
    const bool failed = iconv(converter.get(), &input, &left, &output, &room) == SIZE_MAX;
    fault = failed ? errno : 0;
    sink(std::string_view(block.data(), block.size() - room));
  }
  return {bytes.size() - left, fault == EINVAL};
}

/// `before` is the text, in UTF-8, that precedes the fault.
[[noreturn]] void refuse_text(const std::string& path, std::string_view before,
                              std::string_view fault) {
  refuse("'{}', line {}: {}", path, std::count(before.begin(), before.end(), '\n') + 1, fault);
}

void require_no_zero_byte(const std::string& path, std::string_view text) {
  const std::size_t place = text.find('\0');
  if (place == std::string_view::npos) return;
  refuse_text(path, text.substr(0, place),
              text.starts_with("\x1F\x8B")
                  ? "the file is compressed with gzip; unpack it first"
                  : "a zero byte is not text; the file is probably binary, or UTF-16 without a "
                    "byte-order mark; save it as UTF-8");
}

void require_utf8(const std::string& path, std::string_view text) {
  // To UTF-16, because from UTF-8 to itself iconv lets numbers beyond Unicode through.
  const auto [valid_bytes, is_cut] = convert(text, "UTF-8", "UTF-16LE", [](std::string_view) {});
  if (valid_bytes == text.size()) return;
  refuse_text(
      path, text.substr(0, valid_bytes),
      fmt::format("the byte 0x{:02X} is not UTF-8; the file is probably {}in a legacy "
                  "encoding such as Windows-1252 or Latin-1; save it as UTF-8",
                  static_cast<unsigned char>(text[valid_bytes]), is_cut ? "cut short, or " : ""));
}

std::string decoded_text(const std::string& path) {
  std::string bytes = InputFile(path).read_to_end();
  const Encoding& encoding = *std::find_if(encodings.begin(), encodings.end(), [&](Encoding known) {
    return bytes.starts_with(known.byte_order_mark);
  });
  bytes.erase(0, encoding.byte_order_mark.size());
  if (encoding.name != "UTF-8"sv) {
    std::string text;
    const auto append = [&](std::string_view piece) { text += piece; };
    if (convert(bytes, encoding.name, "UTF-8", append).valid_bytes < bytes.size()) {
      refuse_text(path, text,
                  fmt::format("the bytes are not {}, as the byte-order mark says; the file is "
                              "probably cut short or damaged",
                              encoding.name));
    }
    bytes = std::move(text);
  }
  require_no_zero_byte(path, bytes);
  require_utf8(path, bytes);
  return bytes;
}

}  // namespace

std::vector<std::string> read_lines(const std::string& path, Where where) {
  const Frame frame("read_lines", where);
  const std::string text = decoded_text(path);
  std::vector<std::string> lines;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    std::string_view line = std::string_view(text).substr(start, end - start);
    if (end < text.size() && line.ends_with('\r')) line.remove_suffix(1);
    lines.emplace_back(line);
    start = end + 1;
  }
  return lines;
}

}  // namespace reel
