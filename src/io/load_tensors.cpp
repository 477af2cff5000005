#include <algorithm>
#include <charconv>

#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "io/content_checksum.hpp"
#include "io/files.hpp"
#include "io/gguf.hpp"
#include "io/header.hpp"
#include "io/mapping.hpp"
#include "reel/io.hpp"

namespace reel {

using namespace detail;

namespace {

Header read_known_header(const InputFile& file) {
  if (is_gguf(file)) return GgufHeader(file).contents();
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
  restore_quantized(header, file.path());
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

DType dtype_of_stored(const StoredTensor& stored, const std::string& path) {
  const std::optional<DType> dtype = dtype_named(stored.dtype);
  require(dtype.has_value(),
          "'{}' in '{}' is {}, a dtype that reel does not read; convert it first", stored.name,
          path, stored.dtype);
  return *dtype;
}

}  // namespace

namespace detail {

/// An open file with its header.
struct TensorReader {
  TensorReader(const std::string& path, const LoadOptions& options)
      : file(path), header(read_known_header(file)), options(options) {}

  /// The elements from number `first` on that fill `shape`. Their bytes go to `checksum`, if any.
  Tensor read(const StoredTensor& stored, Dim first, const Shape& shape,
              Checksum* checksum = nullptr) const {
    const DType dtype = dtype_of_stored(stored, file.path());
    const Dim offset = header.data_start + stored.begin + size_of(dtype, first);
    const Dim count = size_of(dtype, shape.numel());
    const auto inspect = [&](std::string_view bytes) {
      if (checksum != nullptr) checksum->add_bytes(bytes);
      const auto is_bool = [](char byte) { return byte == 0 || byte == 1; };
      require(dtype != DType::boolean || std::all_of(bytes.begin(), bytes.end(), is_bool),
              "'{}' is damaged: the BOOL tensor '{}' holds a byte other than 0 and 1", file.path(),
              stored.name);
    };
    Tensor x;
    if (options.map && options.device == cpu()) x = map_tensor(file, offset, shape, dtype);
    if (x.defined()) {
      inspect({view(x).as<char>(), static_cast<std::size_t>(count)});
    } else {
      const std::string bytes = file.read(offset, count);
      inspect(bytes);
      x = allocate(shape, {dtype, options.device});
      backend(x).upload(bytes.data(), view(x));
    }
    return dtype == DType::f16 && options.widen_f16 ? untracked_copy(x, DType::f32) : x;
  }

  InputFile file;
  Header header;
  LoadOptions options;
};

}  // namespace detail

NamedTensors load(const std::string& path, const LoadOptions& options, Where where) {
  const Frame frame("load", where);
  const TensorReader reader(path, options);
  const Header& header = reader.header;
  for (const StoredTensor& stored : header.tensors) dtype_of_stored(stored, path);

  NamedTensors tensors;
  const auto take = [&](const StoredTensor& stored, Checksum* checksum) {
    tensors.add({stored.name, reader.read(stored, 0, stored.shape, checksum)});
  };
  const auto take_and_add = [&](const StoredTensor& stored, Checksum& checksum) {
    take(stored, &checksum);
  };
  if (!verify(header, path, options, take_and_add)) {
    for (const StoredTensor& stored : header.tensors) take(stored, nullptr);
  }
  return tensors;
}

struct TensorFile::Contents : TensorReader {
  Contents(const std::string& path, const LoadOptions& options) : TensorReader(path, options) {
    for (const StoredTensor& stored : header.tensors) shapes.emplace(stored.name, stored.shape);
  }

  const StoredTensor& find(const std::string& name) const {
    require(shapes.contains(name), "'{}' has no tensor named '{}'", file.path(), name);
    return *std::partition_point(header.tensors.begin(), header.tensors.end(),
                                 [&](const StoredTensor& other) { return other.name < name; });
  }

  std::map<std::string, Shape> shapes;
};

TensorFile::TensorFile(const std::string& path, const LoadOptions& options, Where where) {
  const Frame frame("TensorFile", where);
  contents_ = std::make_shared<const Contents>(path, options);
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

DType TensorFile::dtype(const std::string& name, Where where) const {
  const Frame frame("TensorFile::dtype", where);
  return dtype_of_stored(contents_->find(name), contents_->file.path());
}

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
  const Dim block = row.empty() ? block_length(dtype(name)) : 1;
  require(start % block == 0 && stop % block == 0, "'{}' is stored in blocks of {}", name, block);
  return contents_->read(stored, start * row.numel(), join({stop - start}, row));
}

Metadata load_metadata(const std::string& path, Where where) {
  const Frame frame("load_metadata", where);
  return without_reserved(read_known_header(InputFile(path)).metadata);
}

}  // namespace reel
