#pragma once

#include <string>
#include <vector>

namespace reel::detail {

/// Throws if the path is empty, or a file stands where it needs a folder.
void require_folder_path(const std::string& folder);

/// Throws if the folder has anything by one of `names`.
void require_free_names(const std::string& folder, const std::vector<std::string>& names);

}  // namespace reel::detail
