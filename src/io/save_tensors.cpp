// Apart from loading, so that a program that only saves links no parser.
#include <algorithm>

#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "io/content_checksum.hpp"
#include "io/files.hpp"
#include "io/tensor_bytes.hpp"
#include "reel/io.hpp"

namespace reel {

using namespace detail;

void save(const NamedTensors& tensors, const std::string& path, const SaveOptions& options,
          Where where) {
  const Frame frame("save", where);
  for (const auto& [key, value] : options.metadata) {
    require(!key.starts_with(reserved_prefix), "the metadata key '{}' is reserved for reel", key);
  }
  Header header{{}, options.metadata};
  for (const NamedTensor& entry : tensors) {
    header.tensors.push_back(
        {entry.name, traits_of(entry.tensor.dtype()).safetensors_name, entry.tensor.shape()});
  }
  std::sort(header.tensors.begin(), header.tensors.end(),
            [](const auto& a, const auto& b) { return a.name < b.name; });
  header.metadata[file_version_key] = std::to_string(file_version);
  header.metadata[checksum_key] =
      content_checksum(header, [&](const StoredTensor& stored, Checksum& checksum) {
        checksum.add_bytes(tensor_bytes(tensors.at(stored.name)));
      });

  // Wide elements go first, which leaves every tensor aligned for a reader that maps the file.
  std::vector<Tensor> in_file_order;
  Dim offset = 0;
  for (Dim width = 8; width > 0; width /= 2) {
    for (StoredTensor& stored : header.tensors) {
      const Tensor x = tensors.at(stored.name);
      if ((is_quantized(x.dtype()) ? 1 : size_of(x.dtype())) != width) continue;
      stored.begin = offset;
      stored.end = offset += size_of(x.dtype(), x.numel());
      in_file_order.push_back(x);
    }
  }

  store_quantized_as_bytes(header);
  OutputFile file(path);
  file.write(encode_header(header));
  for (const Tensor& x : in_file_order) file.write(tensor_bytes(x));
  file.commit();
}

}  // namespace reel
