#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "reel/io.hpp"

// Files that are read or written a part at a time, so that memory does not grow with their size.
namespace reel {

/// The lines of `read_lines`, a few at a time. A file whose lines all end with CR alone is refused.
class LineReader {
 public:
  explicit LineReader(const std::string& path, Where where = {});
  /// Of the rest of a stream, which must outlive the reader. Messages call it `name`.
  LineReader(std::istream& stream, const std::string& name);
  ~LineReader();

  /// The next `count` lines, or fewer once they pass 4 MiB. At the end there are none.
  std::vector<std::string> next(Dim count, Where where = {});

 private:
  struct Source;
  std::unique_ptr<Source> source_;
};

/// A safetensors file with one f32 matrix, whose rows come a few at a time. It has no checksum.
/// Until `finish`, an older file at `path` is left as it was.
class MatrixWriter {
 public:
  MatrixWriter(const std::string& path, const std::string& name, Dim columns, Where where = {});
  ~MatrixWriter();

  /// `rows` is [count, columns], of any floating dtype.
  void add(const Tensor& rows, Where where = {});
  /// Puts the file in place, and returns the number of its rows. The header has 1 KiB of room for
  /// `metadata`, whose keys may not start with "reel.".
  Dim finish(const Metadata& metadata = {}, Where where = {});

 private:
  struct File;
  File& file() const;

  std::unique_ptr<File> file_;
};

}  // namespace reel
