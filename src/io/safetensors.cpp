#include <algorithm>
#include <charconv>

#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "io/checksum.hpp"
#include "io/files.hpp"
#include "io/header.hpp"
#include "reel/io.hpp"

namespace reel {

using namespace detail;

namespace {

constexpr int format_version = 1;
constexpr std::string_view reserved_prefix = "reel.";
constexpr const char* version_key = "reel.format";
constexpr const char* checksum_key = "reel.crc32";

Metadata without_reserved(Metadata metadata) {
  std::erase_if(metadata, [](const auto& item) { return item.first.starts_with(reserved_prefix); });
  return metadata;
}

/// Covers what a file means and not how it is laid out. `bytes_of` is called once for each tensor.
std::string content_checksum(const Header& header, const auto& bytes_of) {
  Checksum checksum;
  checksum.add_number(header.tensors.size());
  for (const StoredTensor& tensor : header.tensors) {
    checksum.add_string(tensor.name);
    checksum.add_string(tensor.dtype);
    checksum.add_number(tensor.shape.size());
    for (const Dim size : tensor.shape) checksum.add_number(size);
    checksum.add_bytes(bytes_of(tensor));
  }
  for (const auto& [key, value] : without_reserved(header.metadata)) {
    checksum.add_string(key);
    checksum.add_string(value);
  }
  return checksum.digits();
}

std::string download(const Tensor& x) {
  const Tensor values = packed(x);
  std::string bytes(static_cast<std::size_t>(x.numel() * size_of(x.dtype())), '\0');
  backend(values).download(view(values), bytes.data());
  return bytes;
}

Header read_known_header(const InputFile& file) {
  Header header = read_header(file);
  const auto found = header.metadata.find(version_key);
  if (found == header.metadata.end()) return header;
  const std::string& text = found->second;
  int version = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
  require(version <= format_version,
          "'{}' has format version {}, and this reel reads up to version {}; use a newer reel",
          file.path(), version, format_version);
  require(version > 0 && end == text.data() + text.size(),
          "'{}' is damaged: its format version is '{}'", file.path(), text);
  return header;
}

}  // namespace

void save(const NamedTensors& tensors, const std::string& path, const SaveOptions& options,
          Where where) {
  const Frame frame("save", where);
  for (const auto& [key, value] : options.metadata) {
    require(!key.starts_with(reserved_prefix), "the metadata key '{}' is reserved for reel", key);
  }
  Header header{{}, options.metadata};
  for (const NamedTensor& entry : tensors) {
    header.tensors.push_back({entry.name, stored_name(entry.tensor.dtype()), entry.tensor.shape()});
  }
  std::sort(header.tensors.begin(), header.tensors.end(),
            [](const auto& a, const auto& b) { return a.name < b.name; });
  header.metadata[version_key] = std::to_string(format_version);
  header.metadata[checksum_key] = content_checksum(
      header, [&](const StoredTensor& stored) { return download(tensors.at(stored.name)); });

  // Wide elements go first, which leaves every tensor aligned for a reader that maps the file.
  std::vector<Tensor> in_file_order;
  Dim offset = 0;
  for (Dim width = 8; width > 0; width /= 2) {
    for (StoredTensor& stored : header.tensors) {
      const Tensor x = tensors.at(stored.name);
      if (size_of(x.dtype()) != width) continue;
      stored.begin = offset;
      stored.end = offset += x.numel() * width;
      in_file_order.push_back(x);
    }
  }

  OutputFile file(path);
  file.write(encode_header(header));
  for (const Tensor& x : in_file_order) file.write(download(x));
  file.commit();
}

NamedTensors load(const std::string& path, const LoadOptions& options, Where where) {
  const Frame frame("load", where);
  const InputFile file(path);
  const Header header = read_known_header(file);
  for (const StoredTensor& stored : header.tensors) {
    require(dtype_named(stored.dtype).has_value(),
            "'{}' in '{}' is {}, and reel reads F32, F64, BF16, I64 and BOOL; convert it first",
            stored.name, path, stored.dtype);
  }

  NamedTensors tensors;
  const auto take = [&](const StoredTensor& stored) {
    std::string bytes = file.read(header.data_start + stored.begin, stored.end - stored.begin);
    const Tensor x = allocate(stored.shape, {*dtype_named(stored.dtype), options.device});
    const auto is_bool = [](char byte) { return byte == 0 || byte == 1; };
    require(x.dtype() != DType::boolean || std::all_of(bytes.begin(), bytes.end(), is_bool),
            "'{}' is damaged: the BOOL tensor '{}' holds a byte other than 0 and 1", path,
            stored.name);
    backend(x).upload(bytes.data(), view(x));
    tensors.add({stored.name, x});
    return bytes;
  };
  const auto expected = header.metadata.find(checksum_key);
  if (options.verify && expected != header.metadata.end()) {
    require(content_checksum(header, take) == expected->second,
            "'{}' is damaged: its content does not match its checksum; if another tool edited it "
            "on purpose, load it with verify = false",
            path);
  } else {
    for (const StoredTensor& stored : header.tensors) take(stored);
  }
  return tensors;
}

Metadata load_metadata(const std::string& path, Where where) {
  const Frame frame("load_metadata", where);
  return without_reserved(read_known_header(InputFile(path)).metadata);
}

}  // namespace reel
