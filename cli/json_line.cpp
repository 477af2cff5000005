#include "json_line.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace program {

// nlohmann/json finds this by its name.
void to_json(nlohmann::json& json, const JsonObject& object) {
  json = nlohmann::json::object();
  for (const JsonField& field : object.fields) {
    std::visit([&](const auto& value) { json[field.first] = value; }, field.second);
  }
}

void print_json(const JsonFields& fields) {
  const nlohmann::json object = JsonObject{fields};
  // A path need not be UTF-8.
  fmt::print("{}\n", object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace program
