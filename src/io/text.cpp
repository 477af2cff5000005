#include "io/text.hpp"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <system_error>

#include "core/require.hpp"
#include "io/files.hpp"
#include "reel/io.hpp"

namespace reel {

using namespace detail;
using namespace std::string_view_literals;

namespace {

constexpr TextLimits line_limit{.line_bytes = std::size_t{256} << 20};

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

/// Not by iconv, whose modules are missing from static programs and the smallest containers.
Conversion check_utf8(std::string_view bytes) {
  const auto* const start = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  const auto* const end = start + bytes.size();
  for (const auto* at = start; at < end;) {
    utf8proc_int32_t character = 0;
    const auto length = *at < 0x80 ? 1 : utf8proc_iterate(at, end - at, &character);
    if (length < 0) {
      const auto continues = [](utf8proc_uint8_t byte) { return (byte & 0xC0) == 0x80; };
      return {static_cast<std::size_t>(at - start),
              end - at < utf8proc_utf8class[*at] && std::all_of(at + 1, end, continues)};
    }
    at += length;
  }
  return {bytes.size(), false};
}

/// Passes the text to `sink` in pieces, up to the first fault.
Conversion convert_to_utf8(std::string_view bytes, const char* from, const auto& sink) {
  iconv_t opened = iconv_open("UTF-8", from);
  require(reinterpret_cast<std::intptr_t>(opened) != -1,
          "this system's iconv cannot read {}; save the file as UTF-8", from);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  char* input = const_cast<char*>(bytes.data());
  std::size_t left = bytes.size();
  std::string block(1 << 14, '\0');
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

/// Reads block by block, so that a fault is refused without reading what follows it.
class TextReader {
 public:
  TextReader(std::istream& stream, const std::string& name, TextLimits limits)
      : stream_(stream), name_(name), limits_(limits) {}

  std::string read() && {
    read_block();
    encoding_ = *std::find_if(encodings.begin(), encodings.end(), [&](Encoding known) {
      return bytes_.starts_with(known.byte_order_mark);
    });
    bytes_.erase(0, encoding_.byte_order_mark.size());
    if (bytes_.starts_with("\x1F\x8B")) {
      refuse_text(name_, "", "the file is compressed with gzip; unpack it first");
    }
    for (take_characters(); !stream_.eof(); take_characters()) read_block();
    return std::move(text_);
  }

 private:
  /// Reads a whole block, or up to the stream's end.
  void read_block() {
    constexpr std::size_t block_bytes = 1 << 16;
    std::size_t size = bytes_.size();
    bytes_.resize(size + block_bytes);
    do {
      try {
        stream_.read(bytes_.data() + size, std::ssize(bytes_) - size);
      } catch (const std::ios::failure&) {
        // The caller's stream may be set to throw, even at its end. Its state says the same.
      }
      size += stream_.gcount();
    } while (resume_if_interrupted());
    if (has_stdin_failed() || stream_.bad() || (stream_.fail() && !stream_.eof())) {
      refuse("cannot read '{}': {}", name_,
             errno != 0 ? std::generic_category().message(errno) : "the stream has failed");
    }
    bytes_.resize(size);
  }

  /// std::cin shows a failed read as its end, and only C's stdin knows better.
  bool has_stdin_failed() const {
    return stream_.rdbuf() == std::cin.rdbuf() && stream_.eof() && std::ferror(stdin) != 0;
  }

  bool resume_if_interrupted() {
    if (!has_stdin_failed() || errno != EINTR) return false;
    std::clearerr(stdin);
    stream_.clear();
    return true;
  }

  void take_characters() {
    const auto append = [&](std::string_view piece) { this->append(piece); };
    const bool is_utf8 = encoding_.name == "UTF-8"sv;
    const auto [valid_bytes, is_cut] =
        is_utf8 ? check_utf8(bytes_) : convert_to_utf8(bytes_, encoding_.name, append);
    if (is_utf8) append(std::string_view(bytes_).substr(0, valid_bytes));
    bytes_.erase(0, valid_bytes);
    if (bytes_.empty() || (is_cut && !stream_.eof())) return;
    if (!is_utf8) {
      refuse_text(name_, text_,
                  fmt::format("the bytes are not {}, as the byte-order mark says; the file is "
                              "probably cut short or damaged",
                              encoding_.name));
    }
    if (bytes_.find('\0') != std::string::npos) refuse_zero_byte();
    refuse_text(name_, text_,
                fmt::format("the byte 0x{:02X} is not UTF-8; the file is probably {}in a legacy "
                            "encoding such as Windows-1252 or Latin-1; save it as UTF-8",
                            static_cast<unsigned char>(bytes_[0]), is_cut ? "cut short, or " : ""));
  }

  void append(std::string_view piece) {
    while (!piece.empty()) {
      const std::string_view line = piece.substr(0, piece.find('\n'));
      if (line.find('\0') != std::string_view::npos) refuse_zero_byte();
      // A CR may yet turn out to be part of the line's end.
      const bool has_cr = (line.empty() ? text_ : line).ends_with('\r');
      if (text_.size() + line.size() - line_start_ - (has_cr ? 1 : 0) > limits_.line_bytes) {
        refuse_text(name_, text_,
                    fmt::format("the line is over the limit of {} bytes; lines must end with LF "
                                "or CRLF",
                                limits_.line_bytes));
      }
      text_ += line;
      if (line.size() == piece.size()) break;
      if (has_cr) text_.pop_back();
      text_ += '\n';
      line_start_ = text_.size();
      piece.remove_prefix(line.size() + 1);
    }
    require(text_.size() <= limits_.bytes, "'{}' is over the limit of {} bytes", name_,
            limits_.bytes);
  }

  [[noreturn]] void refuse_zero_byte() const {
    refuse_text(name_, text_,
                "a zero byte is not text; the file is probably binary, or UTF-16 without a "
                "byte-order mark; save it as UTF-8");
  }

  std::istream& stream_;
  const std::string& name_;
  TextLimits limits_;
  Encoding encoding_{};
  /// Read, and yet to become text.
  std::string bytes_;
  std::string text_;
  std::size_t line_start_ = 0;
};

std::string read_stream(std::istream& stream, const std::string& name, TextLimits limits) {
  errno = 0;
  return TextReader(stream, name, limits).read();
}

std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (std::size_t start = 0; start < text.size();) {
    lines.emplace_back(text.substr(start, text.find('\n', start) - start));
    start += lines.back().size() + 1;
  }
  return lines;
}

}  // namespace

void detail::refuse_text(const std::string& path, std::string_view before, std::string_view fault) {
  refuse("'{}', line {}: {}", path, std::count(before.begin(), before.end(), '\n') + 1, fault);
}

std::string detail::read_limited_text(const std::string& path, TextLimits limits) {
  require_not_dangling(path);
  std::ifstream file(path, std::ios::binary);
  return TextReader(file, path, limits).read();
}

std::string read_text(const std::string& path, Where where) {
  const Frame frame("read_text", where);
  return read_limited_text(path, line_limit);
}

std::string read_text(std::istream& stream, const std::string& name, Where where) {
  const Frame frame("read_text", where);
  return read_stream(stream, name, line_limit);
}

std::vector<std::string> read_lines(const std::string& path, Where where) {
  const Frame frame("read_lines", where);
  return split_lines(read_limited_text(path, line_limit));
}

std::vector<std::string> read_lines(std::istream& stream, const std::string& name, Where where) {
  const Frame frame("read_lines", where);
  return split_lines(read_stream(stream, name, line_limit));
}

}  // namespace reel
