#include "io/header.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "core/require.hpp"
#include "core/view.hpp"

namespace reel::detail {

constexpr const char* quantized_prefix = "reel.dtype.";

std::optional<DType> dtype_named(std::string_view safetensors_name) {
  for (const DTypeTraits& row : dtype_table) {
    if (row.safetensors_name == safetensors_name) return row.dtype;
  }
  return std::nullopt;
}

void store_quantized_as_bytes(Header& header) {
  for (StoredTensor& tensor : header.tensors) {
    const DType dtype = dtype_named(tensor.dtype).value_or(DType::u8);
    if (!is_quantized(dtype)) continue;
    header.metadata[quantized_prefix + tensor.name] = std::exchange(tensor.dtype, "U8");
    tensor.shape[-1] = size_of(dtype, tensor.shape[-1]);
  }
}

void restore_quantized(Header& header, const std::string& path) {
  for (StoredTensor& tensor : header.tensors) {
    const auto found = header.metadata.find(quantized_prefix + tensor.name);
    if (found == header.metadata.end()) continue;
    const DTypeTraits& row = traits_of(dtype_named(found->second).value_or(DType::u8));
    require(row.block > 1 && tensor.dtype == "U8" && !tensor.shape.empty() &&
                tensor.shape[-1] % row.bytes == 0 && tensor.shape[-1] < Dim{1} << 40 &&
                tensor.shape.first(-1).numel() < Dim{1} << 40,
            "'{}' is damaged: '{}', {} {}, cannot hold blocks of {}", path, tensor.name,
            tensor.dtype, tensor.shape, found->second);
    tensor.dtype = found->second;
    tensor.shape[-1] = tensor.shape[-1] / row.bytes * row.block;
  }
}

std::string encode_header(const Header& header) {
  using Json = nlohmann::json;
  Json entries = {{metadata_key, header.metadata}};
  for (const StoredTensor& tensor : header.tensors) {
    require(tensor.name != metadata_key, "no tensor may be named '{}'", metadata_key);
    entries[tensor.name] = {{"dtype", tensor.dtype},
                            {"shape", std::vector<Dim>(tensor.shape.begin(), tensor.shape.end())},
                            {"data_offsets", {tensor.begin, tensor.end}}};
  }
  std::string text;
  try {
    text = entries.dump();
  } catch (const Json::type_error&) {
    refuse("names and metadata must be UTF-8; store other bytes in a tensor");
  }
  const auto length = static_cast<std::uint64_t>(round_up(std::ssize(text), length_bytes));
  require(length <= longest_header, "names and metadata take {} bytes, over the limit of {}",
          length, longest_header);
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace reel::detail
