// The methods of Python's strings and mappings.
#include <utf8proc.h>

#include <algorithm>

#include "core/require.hpp"
#include "text/templates/value.hpp"
#include "text/unicode.hpp"

namespace reel::detail::jinja {
namespace {

using Kind = Value::Kind;
constexpr std::size_t nowhere = std::string::npos;

bool is_python_space(char32_t code) {
  return is_white_space(code) || (code >= 0x1C && code <= 0x1F);
}

template <bool AtStart, bool AtEnd>
Value strip(const Value& self, const Arguments& a) {
  a.allow({"chars"});
  const Value chars = a.get(0, "chars", nullptr);
  const auto is_stripped = [&](std::string_view rest, const Character& c, bool is_first) {
    if (chars.is(Kind::none)) return is_python_space(c.code);
    return find_text(chars.text(), Text(rest.substr(is_first ? 0 : rest.size() - c.size, c.size)),
                     0) != nowhere;
  };
  std::string_view rest = self.text().bytes;
  spend(rest.size());
  while (AtStart && !rest.empty() && is_stripped(rest, first_character(rest), true)) {
    rest.remove_prefix(first_character(rest).size);
  }
  while (AtEnd && !rest.empty() && is_stripped(rest, last_character(rest), false)) {
    rest.remove_suffix(last_character(rest).size);
  }
  return self.text().sub(rest.data() - self.text().bytes.data(), rest.size());
}

/// A negative `most` is no limit.
List split_at(const Text& text, const Text& separator, Dim most) {
  require(separator.size() > 0, "a string is split or replaced at an empty one");
  List parts;
  std::size_t start = 0;
  for (std::size_t at = 0; most-- != 0 && (at = find_text(text, separator, start)) != nowhere;) {
    parts.emplace_back(text.sub(start, at - start));
    start = at + separator.size();
  }
  parts.emplace_back(text.sub(start));
  return parts;
}

List split_at_spaces(const Text& text, Dim most) {
  List words;
  std::size_t start = nowhere;
  spend(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const Character c = first_character(std::string_view(text.bytes).substr(at));
    if (!is_python_space(c.code) && start == nowhere) {
      start = at;
      if (std::ssize(words) == most) break;
    } else if (is_python_space(c.code) && start != nowhere) {
      words.emplace_back(text.sub(start, at - start));
      start = nowhere;
    }
    at += c.size;
  }
  if (start != nowhere) words.emplace_back(text.sub(start));
  return words;
}

Value split(const Value& self, const Arguments& a) {
  a.allow({"sep", "maxsplit"});
  const Value separator = a.get(0, "sep", nullptr);
  const Dim most = std::max<Dim>(a.get(1, "maxsplit", Dim{-1}).whole(), -1);
  return separator.is(Kind::none) ? split_at_spaces(self.text(), most)
                                  : split_at(self.text(), separator.text(), most);
}

Value join_method(const Value& self, const Arguments& a) {
  a.allow({"iterable"});
  const List items = items_of(a.get(0, "iterable"));
  Text whole;
  for (const Value& item : items) {
    if (&item != items.data()) whole += self.text();
    whole += item.text();
  }
  return whole;
}

Value replace(const Value& self, const Arguments& a) {
  a.allow({"old", "new", "count"});
  const Value count = a.get(2, "count", nullptr);
  const Dim most = count.is(Kind::none) ? -1 : std::max<Dim>(count.whole(), -1);
  return join_method(a.get(1, "new"),
                     one_argument(split_at(self.text(), a.get(0, "old").text(), most)));
}

template <bool AtStart>
Value has_end(const Value& self, const Arguments& a) {
  a.allow({"affix"});
  const Value wanted = a.get(0, "affix");
  const std::string& own = self.text().bytes;
  return std::ranges::any_of(
      wanted.is(Kind::tuple) ? wanted.list() : List{wanted}, [&](const Value& end) {
        spend(end.text().size() + 4);
        return AtStart ? own.starts_with(end.text().bytes) : own.ends_with(end.text().bytes);
      });
}

enum class Case { lower, upper, capitalized, title };

template <Case Wanted>
Value in_case(const Value& self, const Arguments& a) {
  a.allow({});
  const Text& text = self.text();
  Text result;
  bool starts_word = true;
  for (std::size_t at = 0; at < text.size();) {
    const Character c = first_character(std::string_view(text.bytes).substr(at));
    const auto code = static_cast<utf8proc_int32_t>(c.code);
    const bool is_raised = Wanted == Case::upper || (Wanted != Case::lower && starts_word);
    std::string changed = is_raised && c.code == U'ß' ? "SS" : "";
    if (changed.empty())
      append_utf8(changed, is_raised ? utf8proc_toupper(code) : utf8proc_tolower(code));
    result += Text(changed, text.marks[at] != 0);
    starts_word = Wanted == Case::title && category_of(c.code)[0] != 'L';
    at += c.size;
  }
  return result;
}

Value find(const Value& self, const Arguments& a) {
  a.allow({"sub"});
  const std::size_t place = find_text(self.text(), a.get(0, "sub").text(), 0);
  spend(self.text().size());
  return place == nowhere ? Dim{-1}
                          : static_cast<Dim>(character_count(self.text().bytes.substr(0, place)));
}

Value count(const Value& self, const Arguments& a) {
  a.allow({"sub"});
  return std::ssize(split_at(self.text(), a.get(0, "sub").text(), -1)) - 1;
}

Value get(const Value& self, const Arguments& a) {
  a.allow({"key", "default"});
  const Value* found = self.find(a.get(0, "key"));
  return found != nullptr ? *found : a.get(1, "default", nullptr);
}

template <bool Keys, bool Values>
Value listed(const Value& self, const Arguments& a) {
  a.allow({});
  List items;
  for (const auto& [key, value] : self.members()) {
    items.push_back(Keys && Values ? Value(List{key, value}, Kind::tuple) : Keys ? key : value);
  }
  return items;
}

struct Method {
  Kind kind;
  std::string_view name;
  Filter call;
};

constexpr auto methods = std::to_array<Method>({
    {Kind::text, "strip", strip<true, true>},
    {Kind::text, "lstrip", strip<true, false>},
    {Kind::text, "rstrip", strip<false, true>},
    {Kind::text, "split", split},
    {Kind::text, "join", join_method},
    {Kind::text, "replace", replace},
    {Kind::text, "startswith", has_end<true>},
    {Kind::text, "endswith", has_end<false>},
    {Kind::text, "lower", in_case<Case::lower>},
    {Kind::text, "upper", in_case<Case::upper>},
    {Kind::text, "capitalize", in_case<Case::capitalized>},
    {Kind::text, "title", in_case<Case::title>},
    {Kind::text, "find", find},
    {Kind::text, "count", count},
    {Kind::map, "get", get},
    {Kind::map, "items", listed<true, true>},
    {Kind::map, "keys", listed<true, false>},
    {Kind::map, "values", listed<false, true>},
});

}  // namespace

Filter find_method(const Value& self, std::string_view name) {
  for (const Method& method : methods) {
    if (self.is(method.kind) && method.name == name) return method.call;
  }
  return nullptr;
}

}  // namespace reel::detail::jinja
