#include "train/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/require.hpp"
#include "io/files.hpp"

namespace reel::detail {

RunFolderLock::RunFolderLock(const std::string& folder) {
  make_folder(folder);
  const bool is_writable = access(folder.c_str(), W_OK) == 0;
  descriptor_ = is_writable ? open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
  if (descriptor_ < 0) {
    refuse("cannot write in the folder {}: {}", folder, std::generic_category().message(errno));
  }
  // On a file system that has no locks, the run goes on without one.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  close(descriptor_);
  refuse("another process is training in {}", folder);
}

RunFolderLock::~RunFolderLock() { close(descriptor_); }

}  // namespace reel::detail
