#include "reel/train/outputs.hpp"

#include <filesystem>

#include "core/require.hpp"
#include "train/output_checks.hpp"

namespace reel::detail {
namespace {

namespace fs = std::filesystem;

/// Any error but absence is thrown, since what cannot be seen may still be there.
fs::file_type type_at(const fs::path& path, bool follows_link = true) {
  std::error_code error;
  const fs::file_type type =
      (follows_link ? fs::status(path, error) : fs::symlink_status(path, error)).type();
  require(type != fs::file_type::none, "cannot look at '{}': {}", path.string(), error.message());
  return type;
}

bool is_taken(const fs::path& path) { return type_at(path, false) != fs::file_type::not_found; }

}  // namespace

void require_folder_path(const std::string& folder) {
  require(!folder.empty(), "the folder's path is empty");
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    const fs::file_type type = type_at(above);
    require(type == fs::file_type::directory || type == fs::file_type::not_found,
            "cannot make the folder {}: {} is a file", folder, above.string());
  }
}

void require_free_names(const std::string& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    require(!is_taken(fs::path(folder) / name),
            "{} has its own {}, which would be overwritten; choose another folder", folder, name);
  }
}

}  // namespace reel::detail

namespace reel::train {

using namespace detail;

void require_free_file(const std::string& path,
                       const std::function<bool(const std::string&)>& is_ours, Where where) {
  const Frame frame("require_free_file", where);
  require(!path.empty(), "the file's path is empty");
  // These name a stream, even if the shell has pointed it at a file.
  for (const char* stream : {"/dev/std", "/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(stream)) return;
  }
  require(type_at(fs::path(path).parent_path() / ".") == fs::file_type::directory,
          "cannot write {}: its folder does not exist", path);
  const fs::file_type type = type_at(path);
  require(type != fs::file_type::directory, "cannot write {}: it is a folder", path);
  std::error_code unknown_size;
  if (type != fs::file_type::regular || fs::file_size(path, unknown_size) == 0) return;
  try {
    if (is_ours && is_ours(path)) return;
  } catch (const Error&) {
    // What cannot be read as an output is none.
  }
  refuse("{} exists, and is not an earlier output; remove it, or choose another name", path);
}

void require_free_folder(const std::string& folder, const std::vector<std::string>& names,
                         Where where) {
  const Frame frame("require_free_folder", where);
  require_folder_path(folder);
  for (const char* weights : {"model.safetensors", "model.safetensors.index.json",
                              "adapter_model.safetensors", "pytorch_model.bin"}) {
    require(!is_taken(fs::path(folder) / weights),
            "{} holds a model already; choose another folder", folder);
  }
  require_free_names(folder, names);
}

}  // namespace reel::train
