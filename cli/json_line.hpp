#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "reel/shape.hpp"

namespace program {

using JsonValue = std::variant<bool, reel::Dim, double, std::string, std::vector<reel::Dim>,
                               std::vector<std::string>>;
using JsonFields = std::vector<std::pair<std::string, JsonValue>>;

/// Prints an object on one line of stdout. A number that is not finite becomes null.
void print_json(const JsonFields& fields);

}  // namespace program
