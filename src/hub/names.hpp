#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/settings.hpp"

// Every name that becomes part of a path in the cache passes one of these checks.
namespace reel::detail {

struct ModelName {
  /// As a user would write it.
  std::string shown() const;

  /// "name" or "owner/name".
  std::string repository;
  std::string revision;
};

/// Nothing unless `given` is a repository's name, with or without "@revision", or the path of a
/// snapshot in some cache. `revision` may be empty. Throws if a revision is malformed, or if there
/// are two.
std::optional<ModelName> parse_model_name(std::string_view given, std::string_view revision);

/// Lower-case hexadecimal of this length.
bool is_hex(std::string_view text, std::size_t digits);
inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

/// The name of a file that the setting `key` gives. Throws unless it lies directly in the folder.
std::string file_named_by(const Settings& settings, const std::string& key);

/// The same for a folder within it.
std::string subfolder_named_by(const Settings& settings, const std::string& key);

/// The distinct files of a model.safetensors.index.json.
std::vector<std::string> shards_in(const Settings& index);

}  // namespace reel::detail
