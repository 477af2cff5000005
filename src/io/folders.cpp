#include "io/folders.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "core/require.hpp"
#include "io/text.hpp"

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

/// Whether the name is taken, if only by a dangling link.
bool has_entry(const fs::path& path) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(path, absent));
}

/// The files below a folder, relative to it.
std::vector<fs::path> files_below(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const std::string& name : names_in(folder)) {
    std::error_code error;
    if (!fs::is_directory(fs::symlink_status(folder / name, error))) {
      files.emplace_back(name);
      continue;
    }
    for (const fs::path& inner : files_below(folder / name)) files.push_back(name / inner);
  }
  return files;
}

struct FileMove {
  fs::path from;
  fs::path to;
};

/// Makes all the moves in order, or takes back those that were made.
void move_all(const std::vector<FileMove>& moves, const fs::path& folder) {
  for (const FileMove& move : moves) make_folder(move.to.parent_path());
  for (auto move = moves.begin(); move != moves.end(); ++move) {
    if (std::rename(move->from.c_str(), move->to.c_str()) == 0) continue;
    const int reason = errno;
    for (auto made = std::make_reverse_iterator(move); made != moves.rend(); ++made) {
      if (std::rename(made->to.c_str(), made->from.c_str()) != 0) break;
    }
    errno = reason;
    refuse_with_errno("write to", folder);
  }
}

}  // namespace

bool has_file(const std::string& path) {
  require_not_dangling(path);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) return false;
  if (error) fail_in_system(fmt::format("cannot read '{}': {}", path, error.message()));
  require(!fs::is_directory(status), "cannot read '{}': it is a folder", path);
  return true;
}

std::string snapshot_of(const std::string& folder) {
  const fs::path snapshots = fs::path(folder) / "snapshots";
  std::error_code error;
  if (!fs::is_directory(snapshots, error) ||
      !fs::canonical(folder, error).filename().string().starts_with("models--")) {
    return folder;
  }
  const std::vector<std::string> commits = names_in(snapshots);
  const std::string main_branch = fs::path(folder) / "refs" / "main";
  if (!has_file(main_branch)) {
    require(commits.size() == 1, "'{}' has {} snapshots and no refs/main; give the path of one",
            folder, commits.size());
    return snapshots / commits.front();
  }
  std::string commit = read_limited_text(main_branch, {.bytes = 1024});
  commit.erase(commit.find_last_not_of(" \n") + 1);
  require(std::ranges::count(commits, commit) == 1,
          "'{}' names the snapshot '{}', which is not there; download the model again", main_branch,
          commit);
  return snapshots / commit;
}

FolderUpdate::FolderUpdate(std::string folder)
    : folder_(std::move(folder)), work_(fs::path(folder_) / ".reel-update") {
  require(!folder_.empty(), "the folder's path is empty");
  made_folder_ = !has_entry(folder_);
  make_folder(folder_);
  if (mkdir(work_.c_str(), S_IRWXU | S_IRWXG | S_IRWXO) != 0 && errno != EEXIST)
    refuse_with_errno("write to", folder_);
  lock_.reset(std::fopen(work_.c_str(), "re"));
  if (lock_ == nullptr) refuse_with_errno("write to", folder_);
  const bool is_busy = flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  require(!is_busy && still_names(work_, lock_), "another save into '{}' is under way", folder_);
  finish_killed_swap();
}

// No old file is moved before every new one is whole, so an old one shows that the new are.
void FolderUpdate::finish_killed_swap() const {
  const fs::path work = work_;
  if (!files_below(work / "old").empty()) {
    std::vector<FileMove> moves;
    for (const fs::path& name : files_below(work / "new")) {
      moves.push_back({work / "new" / name, folder_ / name});
    }
    move_all(moves, folder_);
  }
  for (const char* side : {"old", "new"}) {
    std::error_code error;
    fs::remove_all(work / side, error);
    if (error) fail_in_system(fmt::format("cannot write to '{}': {}", work_, error.message()));
  }
}

FolderUpdate::~FolderUpdate() {
  std::error_code ignored;
  // Both sides have files only if a failed swap could not be taken back. They then stay.
  const auto has_files = [&](const char* side) {
    const fs::recursive_directory_iterator entries(fs::path(work_) / side, ignored);
    return std::any_of(begin(entries), end(entries),
                       [&](const auto& entry) { return !entry.is_directory(ignored); });
  };
  try {
    if (!has_files("old") || !has_files("new")) fs::remove_all(work_, ignored);
  } catch (const std::exception&) {
    // The next update tidies up.
  }
  if (made_folder_) rmdir(folder_.c_str());  // This fails unless it is empty.
}

void FolderUpdate::require_replaceable(const std::string& name) const {
  const fs::path path = fs::path(folder_) / name;
  std::error_code absent;
  const fs::file_status status = fs::symlink_status(path, absent);
  require(!fs::is_directory(status), "cannot write '{}': it is a folder", path.string());
  // A rename would pay no heed to a file's being read-only.
  if (fs::is_regular_file(status) && access(path.c_str(), W_OK) != 0) {
    refuse_with_errno("write", path);
  }
}

std::string FolderUpdate::stage(const std::string& name) {
  require_replaceable(name);
  const fs::path path = fs::path(work_) / "new" / name;
  make_folder(path.parent_path());
  std::erase(staged_, name);
  staged_.push_back(name);
  return path;
}

void FolderUpdate::remove(const std::string& name) {
  require_replaceable(name);
  std::erase(removed_, name);
  removed_.push_back(name);
}

void FolderUpdate::commit() {
  const fs::path folder = folder_;
  const fs::path work = work_;
  std::vector<std::string> leaving(staged_.rbegin(), staged_.rend());
  for (const std::string& name : removed_) {
    if (std::ranges::count(staged_, name) == 0) leaving.push_back(name);
  }
  std::vector<FileMove> moves;
  for (const std::string& name : leaving) {
    if (has_entry(folder / name)) moves.push_back({folder / name, work / "old" / name});
  }
  for (const std::string& name : staged_) {
    moves.push_back({work / "new" / name, folder / name});
    std::error_code none;
    const fs::file_status older = fs::symlink_status(folder / name, none);
    if (fs::is_regular_file(older)) fs::permissions(moves.back().from, older.permissions(), none);
  }
  move_all(moves, folder);
  if (!sync_folder_of(work)) refuse_with_errno("write to", folder_);
}

}  // namespace reel::detail
