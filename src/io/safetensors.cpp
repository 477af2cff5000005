#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "io/checksum.hpp"
#include "io/files.hpp"
#include "io/header.hpp"
#include "reel/io.hpp"

namespace reel {

using namespace detail;

namespace {

Metadata without_reserved(Metadata metadata) {
  std::erase_if(metadata, [](const auto& item) { return item.first.starts_with(reserved_prefix); });
  return metadata;
}

/// Covers what a file means and not how it is laid out. `add_data` is called once for each tensor.
std::string content_checksum(const Header& header, const auto& add_data) {
  Checksum checksum;
  checksum.add_number(header.tensors.size());
  for (const StoredTensor& tensor : header.tensors) {
    checksum.add_string(tensor.name);
    checksum.add_string(tensor.dtype);
    checksum.add_number(tensor.shape.size());
    for (const Dim size : tensor.shape) checksum.add_number(size);
    add_data(tensor, checksum);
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
  const auto found = header.metadata.find(file_version_key);
  if (found == header.metadata.end()) return header;
  const std::string& text = found->second;
  int version = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
  require(version <= file_version,
          "'{}' has format version {}, and this reel reads up to version {}; use a newer reel",
          file.path(), version, file_version);
  require(version > 0 && end == text.data() + text.size(),
          "'{}' is damaged: its format version is '{}'", file.path(), text);
  return header;
}

/// Calls `add_data` for each tensor and compares the checksum, or returns false if none is due.
bool verify(const Header& header, const std::string& path, const LoadOptions& options,
            const auto& add_data) {
  const auto expected = header.metadata.find(checksum_key);
  if (!options.verify || expected == header.metadata.end()) return false;
  require(content_checksum(header, add_data) == expected->second,
          "'{}' is damaged: its content does not match its checksum; if another tool edited it "
          "on purpose, load it with verify = false",
          path);
  return true;
}

void require_readable(const StoredTensor& stored, const std::string& path) {
  require(dtype_named(stored.dtype).has_value(),
          "'{}' in '{}' is {}, and reel reads F32, F64, BF16, F16, I64 and BOOL; convert it first",
          stored.name, path, stored.dtype);
}

/// IEEE half precision has a sign, 5 bits of exponent with a bias of 15, and 10 of fraction.
float widened_half(std::uint32_t half) {
  const std::uint32_t rest = half & 0x7FFF;
  const std::uint32_t new_bias = rest >= 0x7C00 ? 255 - 31 : 127 - 15;
  const float size = rest < 0x400 ? static_cast<float>(rest) * 0x1p-24F
                                  : std::bit_cast<float>((rest << 13) + (new_bias << 23));
  return half == rest ? size : -size;
}

/// `bytes` are all or some of the data of `stored`, and fill `shape`.
Tensor decode(const std::string& bytes, const Shape& shape, const StoredTensor& stored,
              const std::string& path, Device device) {
  Tensor x = allocate(shape, {*dtype_named(stored.dtype), device});
  const auto is_bool = [](char byte) { return byte == 0 || byte == 1; };
  require(x.dtype() != DType::boolean || std::all_of(bytes.begin(), bytes.end(), is_bool),
          "'{}' is damaged: the BOOL tensor '{}' holds a byte other than 0 and 1", path,
          stored.name);
  if (stored.dtype == half_precision) {
    std::vector<float> values(bytes.size() / 2);
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::uint16_t half = 0;
      std::memcpy(&half, &bytes[2 * i], sizeof half);
      values[i] = widened_half(half);
    }
    backend(x).upload(values.data(), view(x));
  } else {
    backend(x).upload(bytes.data(), view(x));
  }
  return x;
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
  header.metadata[file_version_key] = std::to_string(file_version);
  header.metadata[checksum_key] =
      content_checksum(header, [&](const StoredTensor& stored, Checksum& checksum) {
        checksum.add_bytes(download(tensors.at(stored.name)));
      });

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
  for (const StoredTensor& stored : header.tensors) require_readable(stored, path);

  NamedTensors tensors;
  const auto take = [&](const StoredTensor& stored) {
    std::string bytes = file.read(header.data_start + stored.begin, stored.end - stored.begin);
    tensors.add({stored.name, decode(bytes, stored.shape, stored, path, options.device)});
    return bytes;
  };
  const auto take_and_add = [&](const StoredTensor& stored, Checksum& checksum) {
    checksum.add_bytes(take(stored));
  };
  if (!verify(header, path, options, take_and_add)) {
    for (const StoredTensor& stored : header.tensors) take(stored);
  }
  return tensors;
}

struct TensorFile::Contents {
  Contents(const std::string& path, Device device)
      : file(path), header(read_known_header(file)), device(device) {
    for (const StoredTensor& stored : header.tensors) shapes.emplace(stored.name, stored.shape);
  }

  const StoredTensor& find(const std::string& name) const {
    require(shapes.contains(name), "'{}' has no tensor named '{}'", file.path(), name);
    const StoredTensor& stored =
        *std::partition_point(header.tensors.begin(), header.tensors.end(),
                              [&](const StoredTensor& other) { return other.name < name; });
    require_readable(stored, file.path());
    return stored;
  }

  /// The elements from number `first` on that fill `shape`.
  Tensor read(const StoredTensor& stored, Dim first, const Shape& shape) const {
    const Dim width = stored_size(stored.dtype);
    return decode(
        file.read(header.data_start + stored.begin + first * width, shape.numel() * width), shape,
        stored, file.path(), device);
  }

  InputFile file;
  Header header;
  Device device;
  std::map<std::string, Shape> shapes;
};

TensorFile::TensorFile(const std::string& path, const LoadOptions& options, Where where) {
  const Frame frame("TensorFile", where);
  contents_ = std::make_shared<const Contents>(path, options.device);
  const Header& header = contents_->header;
  verify(header, path, options, [&](const StoredTensor& stored, Checksum& checksum) {
    constexpr Dim block = Dim{1} << 20;
    for (Dim at = stored.begin; at < stored.end; at += block) {
      checksum.add_bytes(
          contents_->file.read(header.data_start + at, std::min(block, stored.end - at)));
    }
  });
}

const std::map<std::string, Shape>& TensorFile::shapes() const& { return contents_->shapes; }

Tensor TensorFile::read(const std::string& name, Where where) const {
  const Frame frame("TensorFile::read", where);
  const StoredTensor& stored = contents_->find(name);
  return contents_->read(stored, 0, stored.shape);
}

Tensor TensorFile::read(const std::string& name, Dim start, Dim stop, Where where) const {
  const Frame frame("TensorFile::read", where);
  const StoredTensor& stored = contents_->find(name);
  require(!stored.shape.empty() && 0 <= start && start <= stop && stop <= stored.shape[0],
          "'{}' has shape {}, and so no rows from {} up to {}", name, stored.shape, start, stop);
  const Shape row = stored.shape.from(1);
  return contents_->read(stored, start * row.numel(), join({stop - start}, row));
}

Metadata load_metadata(const std::string& path, Where where) {
  const Frame frame("load_metadata", where);
  return without_reserved(read_known_header(InputFile(path)).metadata);
}

}  // namespace reel
