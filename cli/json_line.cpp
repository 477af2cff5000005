#include "json_line.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace program {

void print_json(const JsonFields& fields) {
  nlohmann::json object;
  for (const auto& field : fields) {
    std::visit([&](const auto& value) { object[field.first] = value; }, field.second);
  }
  // A path need not be UTF-8.
  fmt::print("{}\n", object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace program
