#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "reel/shape.hpp"

namespace program {

struct JsonField;
using JsonFields = std::vector<JsonField>;

struct JsonObject {
  JsonFields fields;
};

using JsonValue = std::variant<bool, reel::Dim, double, std::string, std::vector<reel::Dim>,
                               std::vector<std::string>, JsonObject, std::vector<JsonObject>>;

struct JsonField : std::pair<std::string, JsonValue> {
  using pair::pair;
};

/// Prints an object on one line of stdout. A number that is not finite becomes null.
void print_json(const JsonFields& fields);

}  // namespace program
