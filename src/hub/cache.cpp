#include "hub/cache.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "core/require.hpp"
#include "hub/environment.hpp"
#include "io/folders.hpp"
#include "io/text.hpp"
#include "reel/io.hpp"

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

std::string cache_name(std::string repository) {
  const std::size_t slash = repository.find('/');
  if (slash != std::string::npos) repository.replace(slash, 1, "--");
  return "models--" + repository;
}

fs::path absolute_root(const std::string& root) {
  std::error_code error;
  fs::path path = fs::absolute(root, error);
  require_done(error, "find", root);
  return path;
}

}  // namespace

void require_done(const std::error_code& error, const char* action, const fs::path& path) {
  if (!error) return;
  fail_in_system(fmt::format("cannot {} '{}': {}", action, path.string(), error.message()));
}

void require_done(bool succeeded, const char* action, const fs::path& path) {
  if (!succeeded) require_done(std::error_code(errno, std::generic_category()), action, path);
}

ModelCache::ModelCache(const std::string& root, const std::string& repository)
    : folder_(absolute_root(root) / cache_name(repository)),
      locks_(folder_.parent_path() / ".locks" / folder_.filename()) {}

fs::path ModelCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path ModelCache::blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

std::optional<std::string> ModelCache::commit_of(const std::string& revision) const {
  std::string commit = revision;
  if (const fs::path ref = folder_ / "refs" / revision; !is_commit(revision) && has_file(ref)) {
    commit = read_limited_text(ref, {.bytes = 1024});
    commit.erase(commit.find_last_not_of(" \n") + 1);
  }
  std::error_code absent;
  if (!is_commit(commit) || !fs::is_directory(snapshot(commit), absent)) return std::nullopt;
  return commit;
}

void ModelCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path ref = folder_ / "refs" / revision;
  make_folder(ref.parent_path());
  write_file(ref, commit);
}

bool ModelCache::has(const std::string& commit, const std::string& name) const {
  std::error_code absent;
  return fs::is_regular_file(snapshot(commit) / name, absent);
}

bool ModelCache::is_known_absent(const std::string& commit, const std::string& name) const {
  std::error_code absent;
  return fs::exists(folder_ / ".no_exist" / commit / name, absent);
}

// The mark only saves a request, so a cache that cannot be written to still serves.
void ModelCache::mark_absent(const std::string& commit, const std::string& name) const {
  const fs::path mark = folder_ / ".no_exist" / commit / name;
  std::error_code ignored;
  fs::create_directories(mark.parent_path(), ignored);
  const Stream made(std::fopen(mark.c_str(), "ae"));
}

Stream ModelCache::lock(const std::string& etag) const {
  const fs::path path = locks_ / (etag + ".lock");
  make_folder(locks_);
  while (true) {
    Stream file(std::fopen(path.c_str(), "ae"));
    require_done(file != nullptr, "open", path);
    const int descriptor = fileno(file.get());
    while (flock(descriptor, LOCK_EX) != 0) require_done(errno == EINTR, "lock", path);
    struct stat status {};
    require_done(fstat(descriptor, &status) == 0, "lock", path);
    // Python's filelock may remove the file as it lets go.
    if (status.st_nlink > 0) return file;
  }
}

void ModelCache::link(const std::string& commit, const std::string& name, const std::string& etag,
                      bool is_new) const {
  const fs::path path = snapshot(commit) / name;
  make_folder(path.parent_path());
  std::error_code error;
  fs::remove(path, error);
  if (!are_links_disabled()) {
    fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), path, error);
    if (!error) return;
  }
  fs::path source = blob(etag);
  if (!is_new) {
    source += ".incomplete";
    fs::copy_file(blob(etag), source, fs::copy_options::overwrite_existing, error);
    require_done(error, "write", source);
  }
  fs::rename(source, path, error);
  require_done(error, "write", path);
}

}  // namespace reel::detail
