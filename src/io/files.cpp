#include "io/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/require.hpp"
#include "reel/io.hpp"

namespace reel {
namespace detail {
namespace {

namespace fs = std::filesystem;

/// Whether the path names a process's open file, as /proc/self/fd/1 does.
bool is_descriptor(const fs::path& path) {
  std::error_code missing;
  const fs::path folder = fs::canonical(path.parent_path(), missing);
  return folder == "/dev/fd" ||
         (folder.string().starts_with("/proc/") && folder.filename() == "fd");
}

/// Unlike fs::canonical, this also follows a link whose target is yet to be made, and stops at a
/// descriptor.
fs::path follow_links(fs::path path) {
  constexpr int most_links = 40;
  for (int links = 0; links < most_links && !is_descriptor(path); ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

/// A stream that goes on from where the descriptor stands. Opening its path would start again.
Stream continue_descriptor(const fs::path& path) {
  std::error_code error;
  const bool is_own = fs::equivalent(path.parent_path(), "/dev/fd", error) ||
                      fs::equivalent(path.parent_path(), "/proc/thread-self/fd", error);
  if (!is_own) return Stream(std::fopen(path.c_str(), "abe"));
  const int number = std::stoi(path.filename());
  if (number == STDOUT_FILENO) (void)std::fflush(stdout);
  const int copy = fcntl(number, F_DUPFD_CLOEXEC, 0);
  Stream stream(fdopen(copy, "wb"));
  if (stream == nullptr && copy >= 0) close(copy);
  return stream;
}

constexpr std::string_view temporary_start = ".reel-";
constexpr std::string_view temporary_end = ".tmp";

/// A writer keeps its temporary file locked, and the system drops the lock when the writer dies.
void remove_if_stale(const fs::path& name) {
  const Stream stream(std::fopen(name.c_str(), "r+e"));
  if (stream != nullptr && flock(fileno(stream.get()), LOCK_EX | LOCK_NB) == 0 &&
      still_names(name, stream)) {
    unlink(name.c_str());
  }
}

}  // namespace

void refuse_with_errno(const char* action, const std::string& path) {
  fail_in_system(
      fmt::format("cannot {} '{}': {}", action, path, std::generic_category().message(errno)));
}

void require_not_dangling(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::read_symlink(path, error);
  if (error || fs::status(path, error).type() != fs::file_type::not_found) return;
  fail_in_system(fmt::format("'{}' is a link to '{}', which is not there", path, target.string()));
}

bool still_names(const fs::path& name, const Stream& stream) {
  struct stat named {};
  struct stat opened {};
  return stat(name.c_str(), &named) == 0 && fstat(fileno(stream.get()), &opened) == 0 &&
         named.st_ino == opened.st_ino;
}

bool sync_folder_of(const fs::path& file) {
  const Stream folder(std::fopen((file.parent_path() / ".").c_str(), "re"));
  return folder == nullptr || fsync(fileno(folder.get())) == 0 ||
         (errno != EIO && errno != ENOSPC && errno != EDQUOT);
}

InputFile::InputFile(std::string path)
    : path_(std::move(path)), stream_(std::fopen(path_.c_str(), "rbe")) {
  check(stream_ != nullptr);
}

void InputFile::check(bool succeeded) const {
  if (!succeeded) refuse_with_errno("read", path_);
}

Dim InputFile::size() const {
  struct stat status {};
  check(fstat(fileno(stream_.get()), &status) == 0);
  require(S_ISREG(status.st_mode), "cannot read '{}': it is {}", path_,
          S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  return status.st_size;
}

std::string InputFile::read(Dim offset, Dim count) const {
  std::string bytes(static_cast<std::size_t>(count), '\0');
  check(fseeko(stream_.get(), offset, SEEK_SET) == 0);
  const std::size_t received = std::fread(bytes.data(), 1, bytes.size(), stream_.get());
  check(std::ferror(stream_.get()) == 0);
  require(received == bytes.size(), "'{}' shrank while it was being read", path_);
  return bytes;
}

std::shared_ptr<std::byte> InputFile::map(Dim offset, Dim count) const {
  require(offset + count <= size(), "'{}' shrank while it was being read", path_);
  const Dim lead = offset % sysconf(_SC_PAGESIZE);
  const auto length = static_cast<std::size_t>(lead + count);
  // Without MAP_NORESERVE, a file larger than memory would be refused for being writable.
  void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                     fileno(stream_.get()), offset - lead);
  if (pages == MAP_FAILED) refuse_with_errno("map", path_);
  return {static_cast<std::byte*>(pages) + lead, [=](std::byte*) { munmap(pages, length); }};
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat older {};
  const bool exists = stat(path_.c_str(), &older) == 0;
  check(exists || (errno == ENOENT && !path_.empty()));
  target_ = follow_links(path_);
  if (exists && (is_descriptor(target_) || !S_ISREG(older.st_mode))) {
    stream_ = is_descriptor(target_) ? continue_descriptor(target_)
                                     : Stream(std::fopen(path_.c_str(), "wbe"));
    check(stream_ != nullptr);
    return;
  }
  // A rename would pay no heed to a file's being read-only.
  check(!exists || access(path_.c_str(), W_OK) == 0);
  open_temporary();
  // This fails only on a file system that has no permissions to keep.
  if (exists) fchmod(fileno(stream_.get()), older.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

// Beside the target, since a rename cannot cross file systems. The name follows from the target's,
// so that the next save finds what a killed one left.
void OutputFile::open_temporary() {
  const std::size_t hash = std::hash<std::string>()(target_.filename().string());
  for (int attempt = 0;; ++attempt) {
    fs::path name = target_.parent_path() /
                    fmt::format("{}{:x}-{}{}", temporary_start, hash, attempt, temporary_end);
    remove_if_stale(name);
    stream_.reset(std::fopen(name.c_str(), "wbxe"));
    check(stream_ != nullptr || errno == EEXIST);
    if (stream_ == nullptr) continue;
    // Until it is locked, another writer may take it for stale.
    const bool taken = flock(fileno(stream_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (taken || !still_names(name, stream_)) continue;
    temporary_ = std::move(name);
    return;
  }
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) refuse_with_errno("write", path_);
}

void OutputFile::write(std::string_view bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) == bytes.size());
}

void OutputFile::rewrite_start(std::string_view bytes) {
  require(!temporary_.empty(), "'{}' must be a file, and not a pipe or a device", path_);
  check(fseeko(stream_.get(), 0, SEEK_SET) == 0);
  write(bytes);
  check(fseeko(stream_.get(), 0, SEEK_END) == 0);
}

void OutputFile::commit() {
  check(std::fflush(stream_.get()) == 0);
  if (temporary_.empty()) return;
  check(fsync(fileno(stream_.get())) == 0);
  check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
  check(sync_folder_of(target_));
}

void make_folder(const fs::path& path) {
  std::error_code missing;
  if (path.empty() || fs::is_directory(path, missing)) return;
  if (path.has_relative_path()) make_folder(path.parent_path());
  const bool made = mkdir(path.c_str(), S_IRWXU | S_IRWXG | S_IRWXO) == 0 || errno == EEXIST;
  if (!made || !sync_folder_of(path)) refuse_with_errno("make the folder", path.string());
}

std::vector<std::string> names_in(const std::string& folder) {
  require_not_dangling(folder);
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    names.push_back(at->path().filename().string());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    fail_in_system(fmt::format("cannot read the folder '{}': {}", folder, error.message()));
  }
  return names;
}

void remove_stale_temporaries(const std::string& folder) {
  for (const std::string& name : names_in(folder)) {
    if (name.starts_with(temporary_start) && name.ends_with(temporary_end)) {
      remove_if_stale(fs::path(folder) / name);
    }
  }
}

}  // namespace detail

void write_file(const std::string& path, std::string_view contents, Where where) {
  const Frame frame("write_file", where);
  detail::OutputFile file(path);
  file.write(contents);
  file.commit();
}

}  // namespace reel
