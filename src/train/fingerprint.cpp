// Checkpoints hold these digests, so neither what goes into one nor its wording may change.
#include "reel/train/fingerprint.hpp"

#include "core/require.hpp"
#include "io/checksum.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/views.hpp"

namespace reel::train {

using detail::Checksum;

namespace {

constexpr Dim fingerprint_block = 1 << 18;

template <class Number>
void add_numbers(Checksum& checksum, const std::vector<Number>& numbers) {
  checksum.add_bytes(
      {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)});
}

template <Element Number>
void add_as(Checksum& checksum, const Tensor& values) {
  const Tensor row = reshape(detach(values), {values.numel()});
  for (Dim start = 0; start < row.size(0); start += fingerprint_block) {
    const Tensor block = cast(slice(row, 0, start, start + fingerprint_block), dtype_of<Number>());
    add_numbers(checksum, block.to_vector<Number>());
  }
}

void add_values(Checksum& checksum, const Tensor& values) {
  is_floating(values.dtype()) ? add_as<float>(checksum, values) : add_as<Dim>(checksum, values);
}

}  // namespace

std::string fingerprint(const Tensor& values, Where where) {
  const Frame frame("fingerprint", where);
  Checksum checksum;
  add_values(checksum, values);
  return fmt::format("{}, CRC-32 {}", to_string(values.shape()), checksum.digits());
}

std::string fingerprint(const NamedTensors& tensors, Where where) {
  const Frame frame("fingerprint", where);
  Checksum checksum;
  for (const NamedTensor& entry : tensors) {
    const Tensor& values = entry.tensor;
    checksum.add_string(entry.name + to_string(values.shape()));
    values.dtype() == DType::f64 ? add_as<double>(checksum, values) : add_values(checksum, values);
  }
  return fmt::format("{} tensors, CRC-32 {}", tensors.size(), checksum.digits());
}

std::string fingerprint(std::string_view text) {
  Checksum checksum;
  for (std::size_t start = 0; start < text.size(); start += fingerprint_block) {
    const std::string_view block = text.substr(start, fingerprint_block);
    add_numbers(checksum, std::vector<Dim>(block.begin(), block.end()));
  }
  return fmt::format("[{}], CRC-32 {}", text.size(), checksum.digits());
}

std::string fingerprint(const std::vector<std::string>& texts) {
  Checksum checksum;
  for (const std::string& text : texts) checksum.add_bytes(fmt::format("{} {}", text.size(), text));
  return fmt::format("{} texts, CRC-32 {}", texts.size(), checksum.digits());
}

}  // namespace reel::train
