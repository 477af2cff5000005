#include "files.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace reel::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view marker = "\n==> ";

bool is_plain(std::string_view name) {
  return !name.empty() && name.size() < 100 && name[0] != '.' &&
         std::all_of(name.begin(), name.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

}  // namespace

std::string pack(const Files& files) {
  std::string input;
  for (const auto& [name, bytes] : files) input.append(marker).append(name + '\n').append(bytes);
  return input;
}

Files unpack(std::string_view input) {
  Files files;
  while (input.starts_with(marker)) {
    input.remove_prefix(marker.size());
    const std::size_t line_end = input.find('\n');
    if (line_end == std::string_view::npos) break;
    const std::string_view name = input.substr(0, line_end);
    input.remove_prefix(line_end + 1);
    const std::string_view bytes = input.substr(0, input.find(marker));
    if (is_plain(name)) files.emplace(name, bytes);
    input.remove_prefix(bytes.size());
  }
  return files;
}

Files read_folder(const std::string& folder, std::string_view ending) {
  Files files;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (!path.string().ends_with(ending)) continue;
    std::ifstream file(path, std::ios::binary);
    files[path.filename()].assign(std::istreambuf_iterator<char>(file), {});
  }
  return files;
}

void write_folder(const std::string& folder, const Files& files) {
  fs::create_directories(folder);
  for (const auto& [name, bytes] : files) {
    std::ofstream(fs::path(folder) / name, std::ios::binary) << bytes;
  }
}

}  // namespace reel::fuzz
