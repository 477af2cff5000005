#include "io/json.hpp"

#include <algorithm>

#include "core/require.hpp"
#include "io/text.hpp"

namespace reel::detail {
namespace {

/// Copying, comparing and printing a value all recurse.
void require_shallow(std::string_view text, const std::string& path) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      is_in_string = !is_in_string;
    } else if (is_in_string) {
      if (c == '\\') ++i;
    } else if (c == ']' || c == '}') {
      if (--depth < 0) return;
    } else if ((c == '[' || c == '{') && ++depth > deepest_json) {
      refuse_text(path, text.substr(0, i),
                  fmt::format("the JSON is nested over the limit of {} levels", deepest_json));
    }
  }
}

std::string quote_non_finite(std::string_view text) {
  std::string quoted;
  bool is_in_string = false;
  while (!text.empty()) {
    std::size_t length = is_in_string && text[0] == '\\' ? 2 : 1;
    std::string_view quote;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (is_in_string || !text.starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    if (text[0] == '"') is_in_string = !is_in_string;
    quoted.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return quoted;
}

std::string likely_cause(std::string_view text, std::size_t place) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) return "the file is empty";
  if (text.starts_with("version https://")) return "it is a Git LFS pointer, so run git lfs pull";
  if (text[start] == '<') return "it looks like a web page, so download the file itself";
  if (place >= text.size()) return "the file is cut short";
  const char found = text[place];
  if (found == '/' || found == '#') return "comments are not allowed";
  if (found == '\'') return "strings need double quotes";
  if (found == ']' || found == '}') {
    const std::size_t last = text.substr(0, place).find_last_not_of(" \t\r\n");
    if (last != std::string_view::npos && text[last] == ',') return "a last comma is not allowed";
  }
  return "";
}

/// The parser's message, without its code, its place and what it quotes, which may be long.
std::string_view complaint(const Json::exception& error) {
  std::string_view message = error.what();
  message = message.substr(0, message.find("; last read"));
  const std::size_t dash = message.find(" - ");
  return message.substr(dash != std::string_view::npos ? dash + 3 : message.find(' ') + 1, 200);
}

}  // namespace

std::string read_json_text(const std::string& path) {
  return read_limited_text(path, {.bytes = largest_json_bytes});
}

Json parse_json(std::string_view text, const std::string& path) {
  require_shallow(text, path);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const std::size_t place = error.byte - 1;
    const std::string cause = likely_cause(text, place);
    refuse_text(path, text.substr(0, place),
                fmt::format("this is not JSON: {}", cause.empty() ? complaint(error) : cause));
  } catch (const Json::out_of_range& error) {
    refuse("'{}' cannot be read as JSON: {}", path, complaint(error));
  }
}

Json read_json(const std::string& path) { return parse_json(read_json_text(path), path); }

Json read_python_json(const std::string& path) {
  return parse_json(quote_non_finite(read_json_text(path)), path);
}

}  // namespace reel::detail
