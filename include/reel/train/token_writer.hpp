#pragma once

#include <memory>
#include <string>
#include <vector>

#include "reel/dtype.hpp"
#include "reel/error.hpp"
#include "reel/shape.hpp"

namespace reel {

namespace detail {
class OutputFile;
}

namespace train {

/// Writes a file for `map_tokens`, piece by piece: little-endian ids and nothing else.
class TokenWriter {
 public:
  /// `dtype` is u16, i32 or u32.
  TokenWriter(const std::string& path, DType dtype, Where where = {});
  TokenWriter(const TokenWriter&) = delete;
  TokenWriter& operator=(const TokenWriter&) = delete;
  ~TokenWriter();

  /// Throws, adding nothing, if an id is negative or too large for the dtype.
  void add(const std::vector<Dim>& ids, Where where = {});
  /// The tokens added so far.
  Dim size() const { return size_; }

  /// Puts the file in place. Without this call, whatever is at the path stays as it was.
  void finish(Where where = {});

 private:
  /// Null after `finish` or a failed write.
  std::unique_ptr<detail::OutputFile> file_;
  DType dtype_;
  Dim size_ = 0;
};

}  // namespace train
}  // namespace reel
