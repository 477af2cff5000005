#pragma once

#include <string>
#include <vector>

#include "io/files.hpp"

// Folders of files that belong together, such as a model's. Every failure throws an Error.
namespace reel::detail {

/// Whether a file is there, with links followed. Only absence gives false: this throws for a
/// dangling link, a folder, or a path that cannot be looked at.
bool has_file(const std::string& path);

/// For a hub cache's "models--..." folder, the snapshot of its main branch, or else its only one.
/// Any other path is returned as it is.
std::string snapshot_of(const std::string& folder);

/// Changes several files of a folder together or not at all. A link is replaced, and what it leads
/// to is left alone. Without a `commit`, nothing changes.
///
///   FolderUpdate update(folder);
///   save(weights, update.stage("model.safetensors"));
///   write_file(update.stage("config.json"), config);
///   update.remove("model.safetensors.index.json");
///   update.commit();
///
/// Stage last the file that readers open first. It is absent while the others are swapped, so even
/// a kill leaves no mixture that loads; the next update of the folder then finishes the swap.
class FolderUpdate {
 public:
  /// Makes the folder if it is missing. Throws if another update of it is under way.
  explicit FolderUpdate(std::string folder);
  FolderUpdate(const FolderUpdate&) = delete;
  FolderUpdate& operator=(const FolderUpdate&) = delete;
  ~FolderUpdate();

  /// Where to write the new file of this name, which may lie in a subfolder.
  std::string stage(const std::string& name);
  /// The file may be absent. One that is staged too is replaced instead.
  void remove(const std::string& name);
  void commit();

 private:
  void require_replaceable(const std::string& name) const;
  void finish_killed_swap() const;

  std::string folder_;
  /// A hidden subfolder, with the staged files in "new" and those that they replace in "old".
  std::string work_;
  Stream lock_;
  bool made_folder_ = false;
  std::vector<std::string> staged_;
  std::vector<std::string> removed_;
};

}  // namespace reel::detail
