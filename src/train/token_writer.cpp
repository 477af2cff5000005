#include "reel/train/token_writer.hpp"

#include "core/require.hpp"
#include "io/files.hpp"

namespace reel::train {

using detail::require;

TokenWriter::TokenWriter(const std::string& path, DType dtype, Where where) : dtype_(dtype) {
  const Frame frame("TokenWriter", where);
  require(dtype == DType::u16 || dtype == DType::i32 || dtype == DType::u32,
          "the dtype must be u16, i32 or u32, not {}", dtype);
  file_ = std::make_unique<detail::OutputFile>(path);
}

TokenWriter::~TokenWriter() = default;

void TokenWriter::add(const std::vector<Dim>& ids, Where where) {
  const Frame frame("TokenWriter::add", where);
  require(file_ != nullptr, "the file has been committed, or a write to it has failed");
  std::string bytes;
  for (const Dim id : ids) {
    require(id >= 0 && Scalar(id).fits(dtype_), "{} cannot hold the id {}", dtype_, id);
    for (Dim byte = 0; byte < size_of(dtype_); ++byte) bytes += static_cast<char>(id >> 8 * byte);
  }
  // A failed write drops the file, so that one with a gap cannot be committed.
  std::unique_ptr<detail::OutputFile> file = std::move(file_);
  file->write(bytes);
  file_ = std::move(file);
  size_ += std::ssize(ids);
}

void TokenWriter::finish(Where where) {
  const Frame frame("TokenWriter::finish", where);
  require(file_ != nullptr, "the file has been committed, or a write to it has failed");
  const std::unique_ptr<detail::OutputFile> file = std::move(file_);
  file->commit();
}

}  // namespace reel::train
