#include "core/require.hpp"
#include "io/json.hpp"

namespace reel::detail {
namespace {

void require_few_keys(const Json& value, const std::string& path) {
  constexpr std::size_t most_keys = 20'000;
  require(!value.is_object() || value.size() <= most_keys, "'{}' has an object of over {} keys",
          path, most_keys);
  if (!value.is_structured()) return;
  for (const Json& item : value) require_few_keys(item, path);
}

}  // namespace

OrderedJson parse_ordered_json(std::string_view text, const std::string& path) {
  require_few_keys(parse_json(text, path), path);
  return OrderedJson::parse(text);
}

}  // namespace reel::detail
