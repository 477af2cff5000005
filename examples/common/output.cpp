#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/program.hpp"

namespace example {

void prepare_output(const std::string& folder, const std::vector<std::string>& files) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse("cannot make the folder {}: {}", folder, error.message());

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

  for (const std::string& name : files) {
    const fs::path path = fs::path(folder) / name;
    if (fs::is_directory(path)) refuse("cannot write {}: it is a folder", path.string());
  }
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
