#include "train/table_cells.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "core/require.hpp"

namespace reel::detail {

void TableCells::add_cell(Dim column, std::string_view contents, Kind kind) {
  cells.push_back({text.size(), static_cast<std::uint32_t>(contents.size()),
                   static_cast<std::uint16_t>(column), kind});
  text += contents;
}

std::span<const TableCells::Cell> TableCells::cells_of(Dim row) const {
  const std::size_t end = row + 1 < std::ssize(rows) ? rows[row + 1].first_cell : cells.size();
  return {cells.data() + rows[row].first_cell, cells.data() + end};
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    // The last is the byte-order mark of a file that was appended to another.
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\u00A0", "\uFEFF"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return {};
  return value;
}

std::string folded(std::string_view name) {
  name = trimmed(name);
  // Normalising takes quadratic time over a run of accents, and no real name is this long.
  if (name.size() > 1000) return std::string(name);
  utf8proc_uint8_t* mapped = nullptr;
  const auto size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_CASEFOLD | UTF8PROC_COMPOSE | UTF8PROC_COMPAT));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::string(name) : std::string(mapped, mapped + size);
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 12;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
    list += fmt::format("{}{}", i > 0 ? ", " : "", quoted_cell(names[i]));
  }
  return names.size() > most ? list + ", ..." : list;
}

std::string quoted_cell(std::string_view text) {
  std::size_t size = std::min({text.size(), text.find_first_of("\r\n"), std::size_t{40}});
  // The cut must not fall within a character.
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  return fmt::format("\"{}{}\"", text.substr(0, size), size < text.size() ? "..." : "");
}

}  // namespace reel::detail
