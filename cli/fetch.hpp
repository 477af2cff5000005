#pragma once

#include "command.hpp"

namespace cli {

/// A Frontend's `fetch`. It is in fetch_from_hub.cpp, or without reel::hub in fetch_local.cpp.
std::string fetch_model(const std::string& model, const std::string& revision, Parts parts);

}  // namespace cli
