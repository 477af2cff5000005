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
  /// Let CPU tensors lie over the file's pages, which are read when they are first used. Writing
  /// to one never changes the file, and reel's own saves over it are safe. If another program cuts
  /// the file short or rewrites it in place, yours gets SIGBUS or the new values.
  bool map = false;
  /// Whether F16 is read as f32, or as f16.
  bool widen_f16 = true;
};

/// The tensors of a safetensors or GGUF file, sorted by name. Restore a model with
/// `assign(model.state(), load(path))`. Throws, naming the file, if it is damaged.
NamedTensors load(const std::string& path, const LoadOptions& options = {}, Where where = {});

/// A safetensors or GGUF file that is read piece by piece, for tensors too large to hold twice.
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

  /// The dtype in the file, so f16 even where `read` widens it. Throws for one that reel lacks.
  DType dtype(const std::string& name, Where where = {}) const;

  Tensor read(const std::string& name, Where where = {}) const;
  /// The indices from `start` up to, and without, `stop` along the first axis.
  Tensor read(const std::string& name, Dim start, Dim stop, Where where = {}) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// A file of bare little-endian integers, such as nanoGPT's train.bin, as a tensor with one axis.
/// It is mapped as by LoadOptions::map, and may be larger than memory: `slice` it, and `cast` each
/// part to i64.
Tensor map_tokens(const std::string& path, DType dtype = DType::u16, Where where = {});

/// A safetensors file's metadata, without reel's own keys. Reads the header alone. Of a GGUF file,
/// it gives the keys that are not lists.
Metadata load_metadata(const std::string& path, Where where = {});

/// A text file as UTF-8, with LF for each CRLF. Accepts a UTF-8, UTF-16 or UTF-32 byte-order mark.
/// Throws, naming the line, on bytes that are not text and on a line of more than 256 MiB.
std::string read_text(const std::string& path, Where where = {});

/// The same, but throws early if the file, or its text as UTF-8, has more than `max_bytes`.
std::string read_text_within(const std::string& path, Dim max_bytes, Where where = {});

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
