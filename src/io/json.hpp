#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

// JSON from users' files. Every failure throws an Error with the file, the line and the cause.
namespace reel::detail {

using Json = nlohmann::json;
/// Its objects keep the order of their keys.
using OrderedJson = nlohmann::ordered_json;

constexpr std::size_t largest_json_bytes = 100'000'000;
constexpr int deepest_json = 64;

/// A file in any encoding that `read_text` accepts.
Json read_json(const std::string& path);

/// Also takes the NaN, Infinity and -Infinity that Python writes. They become strings.
Json read_python_json(const std::string& path);

// The two halves of `read_json`, for a caller that keeps the text.
std::string read_json_text(const std::string& path);
Json parse_json(std::string_view text, const std::string& path);

/// Throws for an object of over 20,000 keys, as each is looked for among those before it.
OrderedJson parse_ordered_json(std::string_view text, const std::string& path);

}  // namespace reel::detail
