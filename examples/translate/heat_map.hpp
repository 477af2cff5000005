#pragma once

#include "translator.hpp"

namespace example {

/// An SVG picture of the source tokens that each token of a line's translation attends to: the
/// last cross-attention's weights, averaged over its heads.
std::string attention_heat_map(const Translator& translator, const std::string& line);

/// Whether a file is such a picture.
bool is_heat_map(const std::string& path);

}  // namespace example
