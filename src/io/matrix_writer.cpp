#include <cstdint>
#include <limits>

#include "core/require.hpp"
#include "io/files.hpp"
#include "io/header.hpp"
#include "reel/streams.hpp"

namespace reel {

using namespace detail;

struct MatrixWriter::File {
  File(const std::string& path, std::string name, Dim columns)
      : output(path), name(std::move(name)), columns(columns) {}

  /// The header for the rows so far. It has room for any count, so the data never has to move.
  std::string header(const Metadata& metadata = {}) const {
    constexpr Dim most = std::numeric_limits<Dim>::max() / 2;
    constexpr std::size_t metadata_room = 1024;
    const auto encode = [&](Dim count, Dim bytes, const Metadata& entries) {
      return encode_header({{{name, "F32", {count, columns}, 0, bytes}}, entries});
    };
    const std::string widest =
        encode(most / columns, most, {{"", std::string(metadata_room, ' ')}});
    std::string text = encode(rows, rows * columns * size_of(DType::f32), metadata);
    require(text.size() <= widest.size(), "the metadata is over the limit of {} bytes",
            metadata_room);
    text.resize(widest.size(), ' ');
    // The first bytes give the header's length.
    return text.replace(0, sizeof(std::uint64_t), widest, 0, sizeof(std::uint64_t));
  }

  OutputFile output;
  std::string name;
  Dim columns;
  Dim rows = 0;
};

MatrixWriter::MatrixWriter(const std::string& path, const std::string& name, Dim columns,
                           Where where) {
  const Frame frame("MatrixWriter", where);
  require(columns > 0, "the columns must be positive, not {}", columns);
  file_ = std::make_unique<File>(path, name, columns);
  file_->output.rewrite_start(file_->header());
}

MatrixWriter::~MatrixWriter() = default;

MatrixWriter::File& MatrixWriter::file() const {
  require(file_ != nullptr, "this file is finished, or a write to it has failed");
  return *file_;
}

void MatrixWriter::add(const Tensor& rows, Where where) {
  const Frame frame("MatrixWriter::add", where);
  require(rows.rank() == 2 && rows.size(1) == file().columns && is_floating(rows.dtype()),
          "the rows must be floating and [count, {}], not {} {}", file().columns, rows.dtype(),
          rows.shape());
  const std::vector<float> values = rows.to_vector<float>();
  // A write that fails part of the way would shift all later rows, so it ends the file.
  std::unique_ptr<File> open = std::move(file_);
  open->output.write({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  open->rows += rows.size(0);
  file_ = std::move(open);
}

Dim MatrixWriter::finish(const Metadata& metadata, Where where) {
  const Frame frame("MatrixWriter::finish", where);
  for (const auto& entry : metadata) {
    require(!entry.first.starts_with(reserved_prefix), "the key '{}' is reserved", entry.first);
  }
  const std::string header = file().header(metadata);
  const std::unique_ptr<File> open = std::move(file_);
  open->output.rewrite_start(header);
  open->output.commit();
  return open->rows;
}

}  // namespace reel
