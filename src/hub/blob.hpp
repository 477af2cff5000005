#pragma once

#include <filesystem>

#include "io/files.hpp"

namespace reel::detail {

/// A blob that is being downloaded, as ETAG.incomplete. It outlasts the process, so that a later
/// one can resume. Its user holds the blob's lock.
class PartialBlob {
 public:
  /// `path` ends with the etag.
  explicit PartialBlob(std::filesystem::path path);

  Dim size() const { return size_; }
  /// Throws unless the disk has room for the blob to grow to this size.
  void require_room(Dim size) const;
  void append(std::string_view bytes);
  void clear();

  /// Moves the blob into its place if it has the hash that its etag states. Otherwise it clears the
  /// blob and returns false.
  bool verify_and_commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  Stream stream_;
  Dim size_ = 0;
};

}  // namespace reel::detail
