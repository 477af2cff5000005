#pragma once

#include <string>
#include <string_view>

#include "io/files.hpp"

namespace reel::detail {

enum class MediaFormat { jpeg, png, wav, flac, ogg, mp3, other };

enum class ByteOrder { little, big };

/// The unsigned number in `count` bytes from `offset`. Bytes past the end count as absent.
std::uint64_t number_at(std::string_view bytes, std::size_t offset, std::size_t count,
                        ByteOrder order);

/// An open file that is not empty, and the format that its first bytes show.
class MediaFile {
 public:
  explicit MediaFile(const std::string& path);

  const std::string& path() const { return file_.path(); }
  Dim size() const { return size_; }
  MediaFormat format() const { return format_; }
  /// Where the format's own bytes start, after any ID3 tags.
  Dim start() const { return start_; }

  /// Fewer than `count` at the end of the file.
  std::string bytes(Dim offset, Dim count) const;
  /// The file opened again, for a library to read from its first byte.
  Stream stream() const;

  /// Throws "cannot read '<path>': <reason>".
  [[noreturn]] void reject(std::string_view reason) const;
  [[noreturn]] void reject_as_truncated() const;
  /// `cause` is a decoder's own message.
  [[noreturn]] void reject_as_damaged(std::string_view cause) const;
  /// Throws with the name of this file's format, and of those that are read.
  [[noreturn]] void reject_format(std::string_view supported) const;

 private:
  InputFile file_;
  Dim size_;
  Dim start_ = 0;
  MediaFormat format_ = MediaFormat::other;
  const char* format_name_ = nullptr;
};

}  // namespace reel::detail
