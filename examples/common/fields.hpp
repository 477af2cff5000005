#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace example {

/// A struct from its JSON, or nothing if a field is missing or of another type.
template <class Struct>
std::optional<Struct> from_fields(const nlohmann::json& fields) {
  const nlohmann::json defaults = Struct{};
  try {
    for (const auto& field : defaults.items()) {
      // `get` would cast any number to an integer, which is undefined for one like 1e308.
      if (field.value().is_number_integer() && !fields.at(field.key()).is_number_integer()) {
        return std::nullopt;
      }
    }
    return fields.get<Struct>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace example
