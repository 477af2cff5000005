#include <algorithm>

#include "core/require.hpp"
#include "io/gguf.hpp"
#include "io/gguf_types.hpp"
#include "io/json.hpp"
#include "io/tensor_bytes.hpp"

namespace reel::detail {
namespace {

struct GgufWriter {
  template <class T>
  void add(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void add_text(std::string_view text) {
    add<std::uint64_t>(text.size());
    bytes += text;
  }

  static GgufValue type_of(const Json& value, bool is_in_list) {
    if (value.is_array()) return GgufValue::list;
    if (value.is_string()) return GgufValue::text;
    if (value.is_boolean()) return GgufValue::flag;
    if (value.is_number_float()) return GgufValue::f32;
    return is_in_list ? GgufValue::i32 : GgufValue::u32;
  }

  void add_value(const Json& value) {
    switch (type_of(value, false)) {
      case GgufValue::text: return add_text(value.get_ref<const std::string&>());
      case GgufValue::flag: return add(value.get<bool>());
      case GgufValue::f32: return add(value.get<float>());
      case GgufValue::list:
        add(value.empty() ? GgufValue::text : type_of(value[0], true));
        add<std::uint64_t>(value.size());
        for (const Json& item : value) add_value(item);
        return;
      default: return add(value.get<std::uint32_t>());
    }
  }

  void align() { bytes.resize(round_up(std::ssize(bytes), gguf_alignment)); }

  std::string bytes;
};

}  // namespace

int gguf_type_of(DType dtype) {
  const auto* found = std::ranges::find(gguf_tensor_types, traits_of(dtype).safetensors_name);
  return found != gguf_tensor_types.end() ? static_cast<int>(found - gguf_tensor_types.begin())
                                          : -1;
}

void write_gguf(const std::string& path, const Json& keys, const NamedTensors& tensors) {
  GgufWriter header{std::string(gguf_magic)};
  header.add(gguf_version);
  header.add<Dim>(tensors.size());
  header.add<std::uint64_t>(keys.size());
  for (const auto& item : keys.items()) {
    header.add_text(item.key());
    header.add(GgufWriter::type_of(item.value(), false));
    header.add_value(item.value());
  }
  Dim offset = 0;
  for (const NamedTensor& entry : tensors) {
    const Tensor& x = entry.tensor;
    require(gguf_type_of(x.dtype()) >= 0, "GGUF has no {}", x.dtype());
    header.add_text(entry.name);
    header.add(static_cast<std::uint32_t>(x.rank()));
    for (Dim axis = x.rank() - 1; axis >= 0; --axis) header.add(x.size(axis));
    header.add(gguf_type_of(x.dtype()));
    header.add(offset);
    offset += round_up(size_of(x.dtype(), x.numel()), gguf_alignment);
  }
  header.align();

  OutputFile file(path);
  file.write(header.bytes);
  for (const NamedTensor& entry : tensors) {
    GgufWriter data{tensor_bytes(entry.tensor)};
    data.align();
    file.write(data.bytes);
  }
  file.commit();
}

}  // namespace reel::detail
