#include <algorithm>
#include <cmath>

#include "core/require.hpp"
#include "text/templates/value.hpp"
#include "text/unicode.hpp"

namespace reel::detail::jinja {
namespace {

using Kind = Value::Kind;

std::string real_text(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

/// `escape` gives what stands for a character, or nothing if it stands for itself.
Text in_quotes(const Text& text, char quote, const std::function<std::string(char32_t)>& escape) {
  const Text mark(std::string(1, quote));
  Text result = mark;
  for (std::size_t at = 0; at < text.size();) {
    const Character next = first_character(std::string_view(text.bytes).substr(at));
    const char32_t c = next.code;
    const std::string other = c == static_cast<char32_t>(quote) || c == '\\'
                                  ? std::string{'\\', static_cast<char>(c)}
                              : c == '\n' ? "\\n"
                              : c == '\r' ? "\\r"
                              : c == '\t' ? "\\t"
                                          : escape(c);
    result += other.empty() ? text.sub(at, next.size) : Text(other, text.marks[at] != 0);
    at += next.size;
  }
  return result += mark;
}

Text python_string(const Text& text) {
  const bool prefers_double =
      text.bytes.find('\'') != std::string::npos && text.bytes.find('"') == std::string::npos;
  return in_quotes(text, prefers_double ? '"' : '\'', [](char32_t c) {
    const char category = category_of(c)[0];
    if (c == ' ' || (category != 'C' && category != 'Z')) return std::string();
    const auto code = static_cast<unsigned>(c);
    return c < 0x100     ? fmt::format("\\x{:02x}", code)
           : c < 0x10000 ? fmt::format("\\u{:04x}", code)
                         : fmt::format("\\U{:08x}", code);
  });
}

Text json_string(const Text& text, bool is_ascii) {
  return in_quotes(text, '"', [=](char32_t c) -> std::string {
    const auto code = static_cast<unsigned>(c);
    if (c == '\b' || c == '\f') return c == '\b' ? "\\b" : "\\f";
    if (c >= ' ' && (!is_ascii || c < 0x7F)) return "";
    if (c < 0x10000) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
  });
}

Text python_repr(const Value& value) {
  if (value.is(Kind::undefined)) return Text("Undefined");
  return value.is(Kind::text) ? python_string(value.text()) : to_text(value);
}

Text json_at(const Value& value, const JsonStyle& style, const std::string& margin) {
  if (value.is(Kind::text)) return json_string(value.text(), style.is_ascii);
  if (value.is(Kind::none) || value.is(Kind::boolean)) {
    return Text(value.is(Kind::none) ? "null" : value.is_true() ? "true" : "false");
  }
  if (value.is_number()) {
    const double x = value.number();
    return std::isfinite(x) ? to_text(value)
                            : Text(std::isnan(x) ? "NaN"
                                   : x > 0       ? "Infinity"
                                                 : "-Infinity");
  }
  require(value.is_list() || value.is(Kind::map), "{} cannot be written as JSON",
          value.description());
  List items = items_of(value);
  if (style.sorts_keys && !value.is_list()) std::stable_sort(items.begin(), items.end(), less);
  const std::string inner = style.indent ? margin + *style.indent : "";
  Text result(value.is_list() ? "[" : "{");
  for (const Value& item : items) {
    result += Text((&item != items.data() ? style.comma : "") + inner);
    if (!value.is_list()) {
      result +=
          json_string(item.is(Kind::text) ? item.text() : json_at(item, style, ""), style.is_ascii);
      result += Text(style.colon);
    }
    result += json_at(value.is_list() ? item : *value.find(item), style, inner);
  }
  return result +=
         Text((style.indent && !items.empty() ? margin : "") + (value.is_list() ? "]" : "}"));
}

}  // namespace

Text to_text(const Value& value) {
  switch (value.kind) {
    case Kind::undefined: return {};
    case Kind::none: return Text("None");
    case Kind::boolean: return Text(value.is_true() ? "True" : "False");
    case Kind::integer: return Text(std::to_string(value.whole()));
    case Kind::real: return Text(real_text(value.number()));
    case Kind::text: return value.text().sub(0);
    case Kind::space:
    case Kind::function: refuse("{} cannot be printed", value.description());
    default: break;
  }
  const bool is_map = value.is(Kind::map);
  const List items = items_of(value);
  Text result(is_map ? "{" : value.is(Kind::list) ? "[" : "(");
  for (const Value& item : items) {
    if (&item != items.data()) result += Text(", ");
    result += python_repr(item);
    if (is_map) (result += Text(": ")) += python_repr(*value.find(item));
  }
  return result += Text(is_map ? "}" : value.is(Kind::list) ? "]" : items.size() == 1 ? ",)" : ")");
}

Text to_json(const Value& value, const JsonStyle& style) { return json_at(value, style, "\n"); }

}  // namespace reel::detail::jinja
