#pragma once

#include "translator.hpp"

namespace example {

/// An SVG picture of the source tokens that each token of a line's translation attends to: the
/// last cross-attention's weights, averaged over its heads.
std::string attention_heat_map(const Translator& translator, const std::string& line);

}  // namespace example
