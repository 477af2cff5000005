#include "common/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "common/program.hpp"

namespace example {

FolderLock::FolderLock(const std::string& folder) {
  std::filesystem::create_directories(folder);
  descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // On a file system that has no locks, the run goes on without one.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  close(descriptor_);
  refuse("another process is training in {}", folder);
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace example
