#pragma once

#include <filesystem>

#include "core/function_ref.hpp"
#include "hub/names.hpp"

namespace reel::detail {

/// Makes sure of a file in the snapshot, and says whether it is there.
using FetchFile = FunctionRef<bool(const std::string& name)>;

struct GatheredFiles {
  /// What the snapshot cannot do without, such as "safetensors weights". Empty if it is complete.
  std::string missing;
  /// The model on the hub that an adapter needs, if it needs one.
  std::optional<ModelName> base;
};

/// Fetches the files that reel reads, and no other. The weights come last, so a snapshot that has
/// them has the rest.
GatheredFiles gather_files(const std::filesystem::path& snapshot, bool weights, FetchFile fetch);

}  // namespace reel::detail
