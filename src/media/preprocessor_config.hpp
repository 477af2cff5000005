#pragma once

#include <filesystem>

#include "io/settings.hpp"

namespace reel::detail {

/// The preprocessor_config.json of a model's folder, or of a hub cache's.
Settings read_preprocessor_config(const std::string& folder);

/// Throws for a key that is switched on, unless it is one of `known` or says nothing of the values.
void expect_only(const Settings& config, std::initializer_list<std::string_view> known);

/// A whole number from `least` to `most`.
Dim size_within(const Settings& config, const std::string& key, Dim fallback, Dim least, Dim most);

}  // namespace reel::detail
