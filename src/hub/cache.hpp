#pragma once

#include <filesystem>
#include <optional>

#include "hub/names.hpp"
#include "io/files.hpp"

namespace reel::detail {

/// One repository's part of the cache, in huggingface_hub's layout:
///
///   models--OWNER--NAME/blobs/ETAG               a file's bytes
///   models--OWNER--NAME/snapshots/COMMIT/FILE    a relative link to its blob
///   models--OWNER--NAME/.no_exist/COMMIT/FILE    says that the commit has no such file
///   models--OWNER--NAME/refs/REVISION            the commit of a branch or a tag
///   .locks/models--OWNER--NAME/ETAG.lock         held with flock while a blob is written
class ModelCache {
 public:
  ModelCache(const std::string& root, const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const std::string& etag) const;

  /// Nothing unless the commit has a snapshot.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  /// A link whose blob was deleted does not count.
  bool has(const std::string& commit, const std::string& name) const;
  bool is_known_absent(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

  /// Waits for any other thread or process that writes the blob. Closing the stream unlocks it.
  Stream lock(const std::string& etag) const;
  /// Puts the blob into the snapshot. Where links cannot be made, a new blob moves there.
  void link(const std::string& commit, const std::string& name, const std::string& etag,
            bool is_new) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

/// Throws "cannot <action> '<path>'" with the system's reason, if there is an error.
void require_done(const std::error_code& error, const char* action,
                  const std::filesystem::path& path);
/// The same with errno, unless the call succeeded.
void require_done(bool succeeded, const char* action, const std::filesystem::path& path);

}  // namespace reel::detail
