#pragma once

#include <string>

namespace reel::detail {

/// Keeps other runs out of a folder, until it is destroyed or its process dies.
class RunFolderLock {
 public:
  /// Makes the folder. Throws if it is locked, or cannot be written in.
  explicit RunFolderLock(const std::string& folder);
  RunFolderLock(const RunFolderLock&) = delete;
  RunFolderLock& operator=(const RunFolderLock&) = delete;
  ~RunFolderLock();

 private:
  int descriptor_;
};

}  // namespace reel::detail
