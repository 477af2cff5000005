#include "hub/names.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/require.hpp"

namespace reel::detail {
namespace {

constexpr std::size_t longest_name_part = 96;
constexpr std::size_t longest_file_name = 255;

/// One half of "owner/name", by the hub's rules. "--" stands for the slash in the cache.
bool is_name_part(std::string_view part) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  constexpr auto absent = std::string_view::npos;
  const auto may_end = [](char c) { return c != '-' && c != '.'; };
  return !part.empty() && part.size() <= longest_name_part &&
         part.find_first_not_of(allowed) == absent && may_end(part.front()) &&
         may_end(part.back()) && part.find("--") == absent && part.find("..") == absent;
}

bool is_file_name(std::string_view name) {
  const auto is_allowed = [](unsigned char c) { return c >= ' ' && c != '/' && c != '\\'; };
  return !name.empty() && name.size() <= longest_file_name && name[0] != '.' &&
         std::all_of(name.begin(), name.end(), is_allowed);
}

/// A revision may have slashes, as refs/pr/1 does.
bool is_revision(std::string_view revision) {
  if (revision.size() > longest_file_name) return false;
  for (std::size_t slash = 0; (slash = revision.find('/')) != std::string_view::npos;) {
    if (!is_file_name(revision.substr(0, slash))) return false;
    revision.remove_prefix(slash + 1);
  }
  return is_file_name(revision);
}

/// From ".../models--OWNER--NAME/snapshots/COMMIT" to "OWNER/NAME@COMMIT". Other text stays.
std::string name_of_snapshot(std::string_view text) {
  constexpr std::string_view prefix = "models--";
  std::filesystem::path path(text);
  if (!path.has_filename()) path = path.parent_path();
  const std::string commit = path.filename();
  std::string name = path.parent_path().parent_path().filename();
  if (!is_commit(commit) || path.parent_path().filename() != "snapshots" ||
      !name.starts_with(prefix)) {
    return std::string(text);
  }
  name.erase(0, prefix.size());
  if (const std::size_t at = name.find("--"); at != std::string::npos) name.replace(at, 2, "/");
  return name + "@" + commit;
}

}  // namespace

std::string ModelName::shown() const {
  return revision == "main" ? repository : repository + "@" + revision;
}

std::optional<ModelName> parse_model_name(std::string_view given, std::string_view revision) {
  const std::string name = name_of_snapshot(given);
  const std::string_view text = name;
  // A snapshot is of one commit, whichever branch led to it.
  if (text != given) revision = "";
  const std::size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at);
  const std::size_t slash = repository.find('/');
  if (!is_name_part(repository.substr(0, slash)) ||
      (slash != std::string_view::npos && !is_name_part(repository.substr(slash + 1)))) {
    return std::nullopt;
  }
  if (at != std::string_view::npos) {
    require(revision.empty() || revision == text.substr(at + 1),
            "'{:.200}' names one revision, and the options another, '{:.200}'", text, revision);
    revision = text.substr(at + 1);
  } else if (revision.empty()) {
    revision = "main";
  }
  require(is_revision(revision), "'{:.200}' is not the name of a branch, a tag or a commit",
          revision);
  return ModelName{std::string(repository), std::string(revision)};
}

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string file_named_by(const Settings& settings, const std::string& key) {
  std::string name = settings.text(key);
  settings.expect(is_file_name(name), key, "and a file must be named without a folder");
  settings.expect(name.ends_with(".safetensors") || name.ends_with(".safetensors.index.json"), key,
                  "which is not a safetensors file");
  return name;
}

std::string subfolder_named_by(const Settings& settings, const std::string& key) {
  std::string name = settings.text(key);
  settings.expect(is_file_name(name), key, "which is not the name of a subfolder");
  return name;
}

std::vector<std::string> shards_in(const Settings& index) {
  index.require_keys({"weight_map"});
  const Settings shard_of = index.object("weight_map");
  std::set<std::string> shards;
  for (const std::string& tensor : shard_of.keys()) shards.insert(file_named_by(shard_of, tensor));
  return {shards.begin(), shards.end()};
}

}  // namespace reel::detail
