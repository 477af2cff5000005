#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reel/error.hpp"

// Checks that a program makes before its work, so that it overwrites nothing that it did not write.
// They change nothing.
namespace reel::train {

/// Throws if writing the file `path` would lose something, or if its folder is missing. An empty
/// file, a pipe and a device are free. So is an earlier output, which `is_ours(path)` recognises;
/// an Error from that counts as false.
void require_free_file(const std::string& path,
                       const std::function<bool(const std::string&)>& is_ours = {},
                       Where where = {});

/// Throws if `folder` has anything by one of `names`, or the weights of a model or an adapter.
/// The folder need not exist.
void require_free_folder(const std::string& folder, const std::vector<std::string>& names,
                         Where where = {});

}  // namespace reel::train
