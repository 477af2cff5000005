#include "io/text.hpp"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>

#include "core/require.hpp"
#include "io/files.hpp"
#include "reel/io.hpp"
#include "reel/streams.hpp"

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

}  // namespace

namespace detail {

/// Reads block by block, so that a fault is refused without reading what follows it.
class TextReader {
 public:
  TextReader(std::istream& stream, std::string name, TextLimits limits)
      : stream_(stream), name_(std::move(name)), limits_(limits) {}

  std::string read() && {
    while (advance()) {
    }
    return std::move(text_);
  }

  /// The whole lines of the next block or more, or what is left at the end.
  std::string take_lines() {
    while (line_start_ == 0 && advance()) {
    }
    const bool is_last = line_start_ == 0;
    if (is_last && lines_taken_ == 0 && !text_.empty() && text_.find('\r') < text_.size() - 1) {
      refuse_here("the lines end with CR alone; save the file with LF or CRLF");
    }
    std::string lines = text_.substr(0, is_last ? text_.size() : line_start_);
    text_.erase(0, lines.size());
    line_start_ = 0;
    lines_taken_ += std::count(lines.begin(), lines.end(), '\n');
    return lines;
  }

 private:
  /// Adds a block to the text, and returns false if there was none left.
  bool advance() {
    if (encoding_name_ != nullptr && stream_.eof()) return false;
    read_block();
    if (encoding_name_ == nullptr) find_encoding();
    take_characters();
    return true;
  }

  void find_encoding() {
    const Encoding encoding =
        *std::find_if(encodings.begin(), encodings.end(),
                      [&](Encoding known) { return bytes_.starts_with(known.byte_order_mark); });
    encoding_name_ = encoding.name;
    bytes_.erase(0, encoding.byte_order_mark.size());
    if (bytes_.starts_with("\x1F\x8B")) {
      refuse_here("the file is compressed with gzip; unpack it first");
    }
  }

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
    const bool is_utf8 = encoding_name_ == "UTF-8"sv;
    const auto [valid_bytes, is_cut] =
        is_utf8 ? check_utf8(bytes_) : convert_to_utf8(bytes_, encoding_name_, append);
    if (is_utf8) append(std::string_view(bytes_).substr(0, valid_bytes));
    bytes_.erase(0, valid_bytes);
    if (bytes_.empty() || (is_cut && !stream_.eof())) return;
    if (!is_utf8) {
      refuse_here(
          fmt::format("the bytes are not {}, as the byte-order mark says; the file is "
                      "probably cut short or damaged",
                      encoding_name_));
    }
    if (bytes_.find('\0') != std::string::npos) refuse_zero_byte();
    refuse_here(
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
        refuse_here(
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

  [[noreturn]] void refuse_here(std::string_view fault) const {
    refuse("'{}', line {}: {}", name_,
           lines_taken_ + std::count(text_.begin(), text_.end(), '\n') + 1, fault);
  }

  [[noreturn]] void refuse_zero_byte() const {
    refuse_here(
        "a zero byte is not text; the file is probably binary, or UTF-16 without a "
        "byte-order mark; save it as UTF-8");
  }

  std::istream& stream_;
  std::string name_;
  TextLimits limits_;
  const char* encoding_name_ = nullptr;
  /// Read, and yet to become text.
  std::string bytes_;
  std::string text_;
  std::size_t line_start_ = 0;
  Dim lines_taken_ = 0;
};

}  // namespace detail

namespace {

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
  std::error_code has_no_size;
  const std::uintmax_t size = std::filesystem::file_size(path, has_no_size);
  require(has_no_size || size <= limits.bytes, "'{}' is over the limit of {} bytes", path,
          limits.bytes);
  std::ifstream file(path, std::ios::binary);
  return TextReader(file, path, limits).read();
}

std::string read_text(const std::string& path, Where where) {
  const Frame frame("read_text", where);
  return read_limited_text(path, line_limit);
}

std::string read_text_within(const std::string& path, Dim max_bytes, Where where) {
  const Frame frame("read_text_within", where);
  require(max_bytes >= 0, "max_bytes must not be negative, but is {}", max_bytes);
  return read_limited_text(path, {static_cast<std::size_t>(max_bytes), line_limit.line_bytes});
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

struct LineReader::Source {
  explicit Source(const std::string& path)
      : file(path, std::ios::binary),
        reader(file, path, line_limit),
        pending(reader.take_lines()) {}
  Source(std::istream& stream, const std::string& name) : reader(stream, name, line_limit) {}

  std::ifstream file;
  TextReader reader;
  /// Whole lines, of which those before `start` have been given out.
  std::string pending;
  std::size_t start = 0;
};

LineReader::LineReader(const std::string& path, Where where) {
  const Frame frame("LineReader", where);
  require_not_dangling(path);
  source_ = std::make_unique<Source>(path);
}

LineReader::LineReader(std::istream& stream, const std::string& name)
    : source_(std::make_unique<Source>(stream, name)) {}

LineReader::~LineReader() = default;

std::vector<std::string> LineReader::next(Dim count, Where where) {
  const Frame frame("LineReader::next", where);
  require(count > 0, "the count must be positive, not {}", count);
  constexpr std::size_t enough_bytes = 4 << 20;
  auto& [file, reader, pending, start] = *source_;
  std::vector<std::string> lines;
  for (std::size_t bytes = 0; std::ssize(lines) < count && bytes < enough_bytes;) {
    if (start >= pending.size()) {
      errno = 0;
      pending = reader.take_lines();
      start = 0;
      if (pending.empty()) break;
    }
    lines.push_back(pending.substr(start, pending.find('\n', start) - start));
    start += lines.back().size() + 1;
    bytes += lines.back().size();
  }
  return lines;
}

}  // namespace reel
