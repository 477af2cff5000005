#include "io/mapping.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "reel/io.hpp"

namespace reel {

using namespace detail;

Tensor detail::map_tensor(const InputFile& file, Dim offset, const Shape& shape, DType dtype) {
  constexpr Dim least_bytes = 4096;
  const Dim bytes = size_of(dtype, shape.numel());
  const Dim alignment = is_quantized(dtype) ? 1 : size_of(dtype);
  if (bytes < least_bytes || offset % alignment != 0) return {};
  const std::shared_ptr<std::byte> mapping = file.map(offset, bytes);
  return make_tensor({std::make_shared<Storage>(Access::backend(cpu()), mapping, bytes), dtype,
                      shape, contiguous_strides(shape)});
}

Tensor map_tokens(const std::string& path, DType dtype, Where where) {
  const Frame frame("map_tokens", where);
  require(compute_dtype(dtype) == DType::i64, "tokens must have an integer dtype, not {}", dtype);
  const InputFile file(path);
  const Dim bytes = file.size();
  require(file.read(0, std::min<Dim>(bytes, 6)) != "\x93NUMPY",
          "'{}' is a .npy file, and not tokens alone; write it with NumPy's tofile", path);
  require(bytes % size_of(dtype) == 0,
          "'{}' has {} bytes, which is no whole number of {} tokens; it is cut short, or has "
          "another dtype",
          path, bytes, dtype);
  const Shape shape = bytes / size_of(dtype);
  if (Tensor mapped = map_tensor(file, 0, shape, dtype); mapped.defined()) return mapped;
  Tensor tokens = allocate(shape, {dtype});
  backend(tokens).upload(file.read(0, bytes).data(), view(tokens));
  return tokens;
}

}  // namespace reel
