#pragma once

#include "io/checksum.hpp"
#include "io/header.hpp"

namespace reel::detail {

inline Metadata without_reserved(Metadata metadata) {
  std::erase_if(metadata, [](const auto& item) { return item.first.starts_with(reserved_prefix); });
  return metadata;
}

/// Covers what a file means and not how it is laid out. `add_data` is called once for each tensor.
std::string content_checksum(const Header& header, const auto& add_data) {
  // A reader that knows no quantized dtype finds the same sum.
  Header as_bytes = header;
  store_quantized_as_bytes(as_bytes);
  Checksum checksum;
  checksum.add_number(header.tensors.size());
  for (std::size_t i = 0; i < header.tensors.size(); ++i) {
    const StoredTensor& tensor = as_bytes.tensors[i];
    checksum.add_string(tensor.name);
    checksum.add_string(tensor.dtype);
    checksum.add_number(tensor.shape.size());
    for (const Dim size : tensor.shape) checksum.add_number(size);
    add_data(header.tensors[i], checksum);
  }
  for (const auto& [key, value] : without_reserved(header.metadata)) {
    checksum.add_string(key);
    checksum.add_string(value);
  }
  return checksum.digits();
}

}  // namespace reel::detail
