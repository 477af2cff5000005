#include "reel/checkpoint_folder.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <functional>

#include "core/require.hpp"
#include "io/checkpoint_file.hpp"
#include "io/files.hpp"

namespace reel {

using namespace detail;

namespace {

namespace fs = std::filesystem;

constexpr std::string_view name_start = "step-";

std::string name_of(Dim step) { return fmt::format("{}{:09}.safetensors", name_start, step); }

std::string file_of(const std::string& folder, Dim step) {
  return (fs::path(folder) / name_of(step)).string();
}

/// Newest first. Files by any other name are not ours to touch.
std::vector<Dim> steps_in(const std::string& folder) {
  std::vector<Dim> steps;
  for (const std::string& name : names_in(folder)) {
    if (!name.starts_with(name_start)) continue;
    Dim step = -1;
    std::from_chars(name.data() + name_start.size(), name.data() + name.size(), step);
    if (step >= 0 && name == name_of(step)) steps.push_back(step);
  }
  std::sort(steps.begin(), steps.end(), std::greater());
  return steps;
}

void require_same_run(const std::string& folder, const Metadata& there, const Metadata& here) {
  const auto value = [](const Metadata& identity, const std::string& key) {
    return identity.contains(key) ? fmt::format("'{}'", identity.at(key)) : "not set";
  };
  Metadata both = there;
  both.insert(here.begin(), here.end());
  std::string differences;
  for (const auto& item : both) {
    const std::string& key = item.first;
    if (value(there, key) == value(here, key)) continue;
    differences += fmt::format("{}{} is {} there and {} here", differences.empty() ? "" : "; ", key,
                               value(there, key), value(here, key));
  }
  require(differences.empty(), "'{}' holds a different run: {}; use another folder", folder,
          differences);
}

}  // namespace

CheckpointFolder::CheckpointFolder(std::string path, CheckpointFolderOptions options, Where where)
    : path_(std::move(path)), options_(std::move(options)) {
  const Frame frame("CheckpointFolder", where);
  require(!path_.empty(), "the folder's path is empty");
  require(options_.keep >= 1, "keep must be at least 1, not {}", options_.keep);
}

void CheckpointFolder::save(const TrainingState& state, const RunPosition& position, Where where) {
  const Frame frame("save", where);
  require(position.step >= 0, "the step must not be negative, but is {}", position.step);
  require_ours(position.step);
  const NamedTensors tensors = tensors_of(state);
  make_folder(path_);
  remove_stale_temporaries(path_);
  // Left under their names, they would count among those kept and push out whole ones.
  for (const Dim step : damaged_) {
    std::error_code gone_already;
    fs::rename(file_of(path_, step), file_of(path_, step) + ".damaged", gone_already);
  }
  damaged_.clear();
  write_checkpoint(file_of(path_, position.step), tensors, position, options_.identity);
  trusted_ = position.step;
  remove_old(position.step);
}

void CheckpointFolder::require_ours(Dim step) {
  for (const Dim found : steps_in(path_)) {
    if (found != trusted_) {
      const CheckpointFile file = read_checkpoint(file_of(path_, found), found);
      if (!file.damage.empty()) {
        damaged_.insert(found);
        continue;
      }
      require_same_run(path_, file.identity, options_.identity);
    }
    return require(found <= step,
                   "'{}' has reached step {}, which is past {}; restore it, or use another folder",
                   path_, found, step);
  }
}

// The save has succeeded, and a file that cannot be removed now is tried again next time.
void CheckpointFolder::remove_old(Dim step) {
  Dim kept = 0;
  for (const Dim found : steps_in(path_)) {
    std::error_code ignored;
    if (found <= step && ++kept > options_.keep) fs::remove(file_of(path_, found), ignored);
  }
}

Restored CheckpointFolder::restore(const TrainingState& state, Where where) {
  const Frame frame("restore", where);
  Restored restored;
  for (const Dim step : steps_in(path_)) {
    CheckpointFile file;
    try {
      file = read_checkpoint(file_of(path_, step), step);
    } catch (const SystemError&) {
      // Another process may have saved a newer one since the listing, and removed this.
      const std::vector<Dim> now = steps_in(path_);
      if (now.empty() || now.front() <= step) throw;
      if (std::find(now.begin(), now.end(), step) != now.end()) throw;
      return restore(state);
    }
    if (!file.damage.empty()) {
      restored.damaged.push_back(file.damage);
      damaged_.insert(step);
      continue;
    }
    require_same_run(path_, file.identity, options_.identity);
    require_optimizers(file.state, state);
    assign(tensors_of(state), file.state);
    restored.position = std::move(file.position);
    damaged_.erase(step);
    trusted_ = step;
    return restored;
  }
  if (!restored.damaged.empty()) {
    refuse("no checkpoint in '{}' is whole; {}", path_, restored.damaged.front());
  }
  return restored;
}

std::vector<std::string> CheckpointFolder::files(Where where) const {
  const Frame frame("files", where);
  std::vector<std::string> paths;
  for (const Dim step : steps_in(path_)) paths.push_back(file_of(path_, step));
  std::reverse(paths.begin(), paths.end());
  return paths;
}

}  // namespace reel
