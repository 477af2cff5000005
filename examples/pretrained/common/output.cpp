#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/program.hpp"
#include "reel/checkpoint_folder.hpp"

namespace example {

namespace fs = std::filesystem;

void require_free_file(const std::string& path,
                       const std::function<bool(const std::string&)>& is_ours) {
  // These name a stream, even if the shell has pointed it at a file.
  for (const char* stream : {"/dev/std", "/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(stream)) return;
  }
  if (!fs::is_directory(fs::path(path).parent_path() / ".")) {
    refuse("cannot write {}: its folder does not exist", path);
  }
  if (fs::is_directory(path)) refuse("cannot write {}: it is a folder", path);
  if (!fs::is_regular_file(path) || fs::file_size(path) == 0) return;
  try {
    if (is_ours && is_ours(path)) return;
  } catch (const reel::Error&) {
    // What cannot be read as an output is none.
  }
  refuse("{} exists, and is not an earlier output; remove it, or choose another name", path);
}

void require_free_folder(const std::string& folder, const std::vector<std::string>& names) {
  if (holds_model(folder)) refuse("{} holds a model already; choose another folder", folder);
  for (const std::string& name : names) {
    if (!fs::exists(fs::symlink_status(fs::path(folder) / name))) continue;
    refuse("{} has its own {}, which would be overwritten; choose another folder", folder, name);
  }
}

void prepare_output(const std::string& folder, const std::vector<std::string>& files) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse("cannot make the folder {}: {}", folder, error.message());
  if (reel::CheckpointFolder(folder + "/checkpoints").files().empty()) {
    require_free_folder(folder, files);
  }

  // Permission bits do not tell of a full disk or a read-only mount, so try it.
  std::string probe = folder + "/.probe-XXXXXX";
  const int file = mkstemp(probe.data());
  const bool written = file >= 0 && write(file, "\n", 1) == 1;
  const std::string reason = std::strerror(errno);
  if (file >= 0) {
    close(file);
    fs::remove(probe);
  }
  if (!written) refuse("cannot write in the folder {}: {}", folder, reason);
}

bool holds_model(const std::string& folder) {
  const auto has = [&](const char* name) { return std::filesystem::exists(folder + "/" + name); };
  return has("model.safetensors") || has("model.safetensors.index.json") ||
         has("adapter_model.safetensors") || has("pytorch_model.bin");
}

void print_json(
    const std::vector<std::pair<std::string, std::variant<reel::Dim, double>>>& fields) {
  nlohmann::json object;
  for (const auto& field : fields) {
    std::visit([&](auto number) { object[field.first] = number; }, field.second);
  }
  fmt::print("{}\n", object.dump());
}

}  // namespace example
