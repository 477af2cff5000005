#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/files.hpp"
#include "reel/io.hpp"

// The start of a safetensors file, which says what the rest of it holds.
namespace reel::detail {

/// Names and metadata keys that start with this are reel's own.
constexpr std::string_view reserved_prefix = "reel.";
constexpr const char* checksum_key = "reel.crc32";
constexpr const char* file_version_key = "reel.format";
constexpr int file_version = 1;

constexpr Dim length_bytes = 8;
constexpr std::uint64_t longest_header = 100'000'000;
constexpr const char* metadata_key = "__metadata__";

struct StoredTensor {
  std::string name;
  /// The format's name for it, which may be that of a dtype that reel lacks.
  std::string dtype;
  Shape shape;
  /// In bytes, from the start of the data.
  Dim begin = 0;
  Dim end = 0;
};

struct Header {
  /// Sorted by name.
  std::vector<StoredTensor> tensors;
  Metadata metadata;
  /// Where the data starts in a file that was read.
  Dim data_start = 0;
};

std::optional<DType> dtype_named(std::string_view safetensors_name);

/// The bytes that come before the data. Their count is a multiple of 8.
std::string encode_header(const Header& header);

/// safetensors has no quantized dtypes. Such a tensor is stored as U8, with its last axis in bytes,
/// and the metadata "reel.dtype.<name>" gives its own.
void store_quantized_as_bytes(Header& header);
/// Undoes that, for the file at `path`.
void restore_quantized(Header& header, const std::string& path);

/// Throws unless the tensors' ranges suit their shapes and fill the rest of the file exactly.
Header read_header(const InputFile& file);

}  // namespace reel::detail
