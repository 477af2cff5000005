#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reel/named_tensors.hpp"

namespace reel {

using Metadata = std::map<std::string, std::string>;

struct SaveOptions {
  /// Stored beside the tensors. Keys that start with "reel." are reserved.
  Metadata metadata{};
};

/// Writes a safetensors file. If the save fails, an older file at `path` is left as it was.
void save(const NamedTensors& tensors, const std::string& path, const SaveOptions& options = {},
          Where where = {});

struct LoadOptions {
  Device device = cpu();
  /// Check the checksum of a file that has one. Turn off for a file that another tool edited.
  bool verify = true;
};

/// The tensors of a safetensors file, sorted by name. Restore a model with
/// `assign(model.state(), load(path))`. F16 is widened to f32. Throws, naming the file, if it is
/// damaged.
NamedTensors load(const std::string& path, const LoadOptions& options = {}, Where where = {});

/// A safetensors file that is read piece by piece, for tensors too large to hold twice.
/// It is for one thread at a time.
class TensorFile {
 public:
  /// Reads the header, and verifies the checksum if there is one.
  explicit TensorFile(const std::string& path, const LoadOptions& options = {}, Where where = {});
  // Moving copies, so that no file is ever empty.
  TensorFile(const TensorFile&) = default;
  TensorFile& operator=(const TensorFile&) = default;

  /// Of every tensor, by name.
  const std::map<std::string, Shape>& shapes() const&;
  std::map<std::string, Shape> shapes() const&& { return shapes(); }

  Tensor read(const std::string& name, Where where = {}) const;
  /// The indices from `start` up to, and without, `stop` along the first axis.
  Tensor read(const std::string& name, Dim start, Dim stop, Where where = {}) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// A safetensors file's metadata, without reel's own keys. Reads the header alone.
Metadata load_metadata(const std::string& path, Where where = {});

/// A text file as UTF-8, with LF for each CRLF. Accepts a UTF-8, UTF-16 or UTF-32 byte-order mark.
/// Throws, naming the line, on bytes that are not text and on a line of more than 256 MiB.
std::string read_text(const std::string& path, Where where = {});

/// The lines of `read_text`, without their ends. The last newline may be missing.
std::vector<std::string> read_lines(const std::string& path, Where where = {});

// The same for the rest of a stream, such as std::cin. Messages call it `name`. A read that
// fails throws, and one that a signal interrupts goes on.
std::string read_text(std::istream& stream, const std::string& name, Where where = {});
std::vector<std::string> read_lines(std::istream& stream, const std::string& name,
                                    Where where = {});

/// Writes a whole file. If that fails, an older file at `path` is left as it was. A pipe, a device
/// or an open descriptor, such as /dev/stdout, is written to where it stands and not replaced.
void write_file(const std::string& path, std::string_view contents, Where where = {});

}  // namespace reel
