#pragma once

#include <string>

namespace example {

/// Keeps other processes from training in a folder, until it is destroyed or its process dies.
class FolderLock {
 public:
  /// Makes the folder. Refuses one that is locked.
  explicit FolderLock(const std::string& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace example
