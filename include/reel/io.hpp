#pragma once

#include <map>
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
/// `assign(model.state(), load(path))`. Throws, naming the file, if it is damaged.
NamedTensors load(const std::string& path, const LoadOptions& options = {}, Where where = {});

/// A safetensors file's metadata, without reel's own keys. Reads the header alone.
Metadata load_metadata(const std::string& path, Where where = {});

/// A text file's lines as UTF-8, without their ends. Accepts a UTF-8 or UTF-16 byte-order mark,
/// CRLF and a missing last newline. Throws, naming the line, on bytes that are not text.
std::vector<std::string> read_lines(const std::string& path, Where where = {});

/// Writes a whole file. If that fails, an older file at `path` is left as it was.
void write_file(const std::string& path, std::string_view contents, Where where = {});

}  // namespace reel
