// JSON Lines: each line is an object, and each key a column.
#include <algorithm>
#include <map>

#include "core/require.hpp"
#include "io/json.hpp"
#include "train/table_cells.hpp"

namespace reel::detail {
namespace {

constexpr const char* json_lines_rule = "JSON Lines has one whole object on each line";

Json parse_object(std::string_view text, const std::string& name, Dim line) {
  require(!text.starts_with('['), "'{}', line {}: this starts a list; {}", name, line,
          json_lines_rule);
  require(text.size() <= largest_json_bytes,
          "'{}', line {}: the line is over the limit of {} bytes", name, line, largest_json_bytes);
  Json object;
  try {
    object = parse_json(text, "");
  } catch (const Error& error) {
    // The cause follows a place, which counts from this line and not from the file's first.
    const std::string_view reason = error.reason();
    refuse("'{}', line {}: {}; {}", name, line, reason.substr(reason.find(": ") + 2),
           json_lines_rule);
  }
  require(object.is_object(), "'{}', line {}: this is no object; {}", name, line, json_lines_rule);
  return object;
}

bool is_flat_list(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), [](const Json& item) {
           return item.is_string() || item.is_number();
         });
}

/// `in_order` gives the value's JSON with its keys as they were written.
void add_value(TableCells& table, Dim column, const Json& value, const auto& in_order) {
  if (value.is_string()) return table.add_cell(column, value.get_ref<const std::string&>());
  if (value.is_null()) return table.add_cell(column, "", TableCells::Kind::null);
  if (is_flat_list(value)) return table.add_cell(column, value.dump(), TableCells::Kind::list);
  // Hugging Face's datasets keep a question's answers so.
  if (value.contains("answer_start") && value.contains("text") && is_flat_list(value["text"])) {
    return table.add_cell(column, value["text"].dump(), TableCells::Kind::list);
  }
  if (value.is_structured()) return table.add_cell(column, in_order(), TableCells::Kind::nested);
  table.add_cell(column, value.dump());
}

/// Python puts each string of a list in single or in double quotes, by what it holds.
std::string with_double_quotes(std::string_view list) {
  std::string json;
  char quote = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const char c = list[i];
    if (c == '\\' && i + 1 < list.size()) {
      const char escaped = list[++i];
      json += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : std::string{c, escaped};
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
      json += '"';
    } else {
      json += c == '"' ? "\\\"" : std::string(1, c);
    }
  }
  return json;
}

}  // namespace

TableCells read_json_lines(std::string_view text, const std::string& name) {
  TableCells table{.name = name};
  std::map<std::string, Dim> columns;
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (Dim line = 1; !text.empty(); ++line) {
    const std::string_view whole = text.substr(0, text.find(line_end));
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    if (trimmed(whole).empty()) continue;
    const Json object = parse_object(trimmed(whole), name, line);
    table.add_row(line);
    OrderedJson ordered;
    for (const auto& item : object.items()) {
      const auto [entry, is_new] = columns.try_emplace(item.key(), std::ssize(columns));
      require(std::ssize(columns) <= most_table_columns,
              "'{}', line {}: the keys are over the limit of {}", name, line, most_table_columns);
      if (is_new) table.columns.push_back(item.key());
      add_value(table, entry->second, item.value(), [&] {
        if (ordered.is_null()) ordered = parse_ordered_json(trimmed(whole), name);
        return ordered.at(item.key()).dump();
      });
    }
  }
  require(!table.rows.empty(), "'{}' is empty", name);
  return table;
}

std::optional<std::vector<std::string>> parse_list(std::string_view text) {
  text = trimmed(text);
  if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
  const Json list = Json::parse(with_double_quotes(text), nullptr, false);
  if (!is_flat_list(list)) return std::nullopt;
  std::vector<std::string> items;
  for (const Json& item : list) {
    items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return items;
}

bool opens_with_json_object(std::string_view text) {
  const auto take = [&](char mark) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    const bool found = text.starts_with(mark);
    if (found) text.remove_prefix(1);
    return found;
  };
  take('[');
  return take('{') && take('"');
}

}  // namespace reel::detail
