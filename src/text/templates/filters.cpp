// Jinja's filters and tests, with transformers' tojson.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/require.hpp"
#include "text/templates/value.hpp"

namespace reel::detail::jinja {
namespace {

using Kind = Value::Kind;

Value by_method(std::string_view name, const Value& self, const Arguments& a = {}) {
  return find_method(self, name)(self, a);
}

Value text_method(std::string_view name, const Value& self, const Arguments& a) {
  return by_method(name, to_text(self), a);
}

/// The arguments from `first` on.
Arguments later(const Arguments& a, std::size_t first) {
  return {{a.given.begin() + std::min(first, a.given.size()), a.given.end()}, a.named};
}

Filter named_by(const Value& name, Filter (*find)(std::string_view), const char* kind) {
  const Filter found = find(name.text().bytes);
  require(found != nullptr, "reel lacks the {} '{:.80}'", kind, name.text().bytes);
  return found;
}

/// `path` may have dots. With none, it is the item itself.
Value attribute_of(Value item, const Value& path) {
  if (path.is_whole()) return look_into(item, path, false);
  if (!path.is(Kind::text)) return item;
  const Value keys = by_method("split", path, one_argument(text_value(".")));
  for (const Value& key : keys.list()) item = look_into(item, key, false);
  return item;
}

Value length(const Value& self, const Arguments& a) {
  a.allow({});
  if (self.is_list()) return std::ssize(self.list());
  return self.is(Kind::text) ? std::ssize(character_starts(self.text())) - 1
                             : std::ssize(items_of(self));
}

Value tojson(const Value& self, const Arguments& a) {
  a.allow({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.is_ascii = a.get(0, "ensure_ascii").is_true(),
                  .sorts_keys = a.get(3, "sort_keys").is_true()};
  if (const Value indent = a.get(1, "indent", nullptr); !indent.is(Kind::none)) {
    style.indent =
        (indent.is(Kind::text) ? indent : operate("*", text_value(" "), indent)).text().bytes;
    style.comma = ",";
  }
  if (const Value marks = a.get(2, "separators"); marks.is_true()) {
    style.comma = look_into(marks, Dim{0}, false).text().bytes;
    style.colon = look_into(marks, Dim{1}, false).text().bytes;
  }
  require(style.indent.value_or("").size() <= 1000, "tojson's indent is over the limit of 1000");
  return to_json(self, style);
}

template <bool Keeps, bool ByAttribute>
Value select(const Value& self, const Arguments& a) {
  const std::size_t place = ByAttribute ? 1 : 0;
  const Filter test =
      a.given.size() > place ? named_by(a.given[place], find_test, "test") : nullptr;
  const Arguments rest = later(a, place + 1);
  List kept;
  for (const Value& item : self.is_true() ? items_of(self) : List()) {
    const Value tested = ByAttribute ? attribute_of(item, a.get(0, "")) : item;
    if ((test != nullptr ? test(tested, rest) : tested).is_true() == Keeps) kept.push_back(item);
  }
  return kept;
}

Value map(const Value& self, const Arguments& a) {
  if (a.given.empty()) a.allow({"attribute", "default"});
  const Filter filter = a.given.empty() ? nullptr : named_by(a.given[0], find_filter, "filter");
  require(filter != map, "reel lacks a map within a map");
  const Arguments rest = later(a, 1);
  List items = self.is_true() ? items_of(self) : List();
  for (Value& item : items) {
    item = filter != nullptr ? filter(item, rest) : attribute_of(item, a.get(0, "attribute"));
    if (filter == nullptr && item.is(Kind::undefined)) item = a.get(1, "default", item);
  }
  return items;
}

Value join(const Value& self, const Arguments& a) {
  a.allow({"d", "attribute"});
  List items = items_of(self);
  for (Value& item : items) item = to_text(attribute_of(item, a.get(1, "attribute")));
  return by_method("join", to_text(a.get(0, "d")), one_argument(items));
}

List sorted_by(const List& items, const Value& attribute, bool heeds_case, bool reverses) {
  Members keyed;
  for (const Value& item : items) {
    const Value key = attribute_of(item, attribute);
    keyed.emplace_back(key.is(Kind::text) && !heeds_case ? by_method("lower", key) : key, item);
  }
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& x, const auto& y) {
    return reverses ? less(y.first, x.first) : less(x.first, y.first);
  });
  List result;
  for (const auto& entry : keyed) result.push_back(entry.second);
  return result;
}

Value sort(const Value& self, const Arguments& a) {
  a.allow({"reverse", "case_sensitive", "attribute"});
  return sorted_by(items_of(self), a.get(2, "attribute"), a.get(1, "case_sensitive").is_true(),
                   a.get(0, "reverse").is_true());
}

Value items(const Value& self, const Arguments& a) {
  if (self.is(Kind::undefined)) return List();
  require(self.is(Kind::map), "{} has no items", self.description());
  return by_method("items", self, a);
}

Value dictsort(const Value& self, const Arguments& a) {
  a.allow({"case_sensitive", "by", "reverse"});
  return sorted_by(items(self, {}).list(), Dim{equal(a.get(1, "by"), text_value("value")) ? 1 : 0},
                   a.get(0, "case_sensitive").is_true(), a.get(2, "reverse").is_true());
}

Value unique(const Value& self, const Arguments& a) {
  a.allow({});
  List seen, kept;
  for (const Value& item : items_of(self)) {
    const Value key = item.is(Kind::text) ? by_method("lower", item) : item;
    if (std::ranges::any_of(seen, [&](const Value& other) { return equal(key, other); })) continue;
    seen.push_back(key);
    kept.push_back(item);
  }
  return kept;
}

Value or_default(const Value& self, const Arguments& a) {
  a.allow({"default_value", "boolean"});
  const bool is_missing =
      self.is(Kind::undefined) || (a.get(1, "boolean").is_true() && !self.is_true());
  return is_missing ? a.get(0, "default_value", Text()) : self;
}

template <bool IsWhole>
Value to_number(const Value& self, const Arguments& a) {
  a.allow({"default"});
  double number = self.is_number() ? self.number() : std::nan("");
  if (self.is(Kind::text)) {
    const std::string digits = by_method("strip", self).text().bytes;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, number).ptr != end) number = std::nan("");
  }
  if (!(std::abs(number) < 0x1p62))
    return a.get(0, "default", IsWhole ? Value(Dim{0}) : Value(0.0));
  return IsWhole ? Value(static_cast<Dim>(number)) : Value(number);
}

Value indent(const Value& self, const Arguments& a) {
  a.allow({"width", "first", "blank"});
  const Value width = a.get(0, "width", Dim{4});
  const Value margin = width.is(Kind::text) ? width : operate("*", text_value(" "), width);
  List lines = by_method("split", to_text(self), one_argument(text_value("\n"))).list();
  for (Value& line : lines) {
    const bool is_moved = &line == lines.data() ? a.get(1, "first").is_true()
                                                : line.is_true() || a.get(2, "blank").is_true();
    if (is_moved) line = operate("+", margin, line);
  }
  return by_method("join", text_value("\n"), one_argument(lines));
}

template <Dim Index>
Value item_at(const Value& self, const Arguments& /*a*/) {
  return look_into(items_of(self), Index, false);
}

template <Kind... Kinds>
Value is_of(const Value& self, const Arguments& /*a*/) {
  return (self.is(Kinds) || ...);
}

Value is_equal(const Value& self, const Arguments& a) { return equal(self, a.get(0, "")); }
Value is_unequal(const Value& self, const Arguments& a) { return !equal(self, a.get(0, "")); }
Value is_less(const Value& self, const Arguments& a) { return less(self, a.get(0, "")); }
Value is_greater(const Value& self, const Arguments& a) { return less(a.get(0, ""), self); }
Value is_at_most(const Value& self, const Arguments& a) { return !less(a.get(0, ""), self); }
Value is_at_least(const Value& self, const Arguments& a) { return !less(self, a.get(0, "")); }

using Named = std::pair<std::string_view, Filter>;
using Self = const Value&;
using With = const Arguments&;

constexpr auto filters = std::to_array<Named>({
    {"abs", [](Self x, With) { return x.number() < 0 ? operate("-", Dim{0}, x) : x; }},
    {"capitalize", [](Self x, With a) { return text_method("capitalize", x, a); }},
    {"count", length},
    {"d", or_default},
    {"default", or_default},
    {"dictsort", dictsort},
    {"first", item_at<0>},
    {"float", to_number<false>},
    {"indent", indent},
    {"int", to_number<true>},
    {"items", items},
    {"join", join},
    {"last", item_at<-1>},
    {"length", length},
    {"list", [](Self x, With) { return Value(items_of(x)); }},
    {"lower", [](Self x, With a) { return text_method("lower", x, a); }},
    {"map", map},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace", [](Self x, With a) { return text_method("replace", x, a); }},
    {"reverse", [](Self x, With) { return slice_of(x, nullptr, nullptr, Dim{-1}); }},
    {"safe", [](Self x, With) { return Value(to_text(x)); }},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"string", [](Self x, With) { return Value(to_text(x)); }},
    {"title", [](Self x, With a) { return text_method("title", x, a); }},
    {"tojson", tojson},
    {"trim", [](Self x, With a) { return text_method("strip", x, a); }},
    {"unique", unique},
    {"upper", [](Self x, With a) { return text_method("upper", x, a); }},
});

constexpr auto tests = std::to_array<Named>({
    {"boolean", is_of<Kind::boolean>},
    {"callable", is_of<Kind::function>},
    {"defined", [](Self x, With) { return Value(!x.is(Kind::undefined)); }},
    {"divisibleby",
     [](Self x, With a) { return Value(!operate("%", x, a.get(0, "num")).is_true()); }},
    {"even", [](Self x, With) { return Value(x.whole() % 2 == 0); }},
    {"false", [](Self x, With) { return Value(x.is(Kind::boolean) && !x.is_true()); }},
    {"float", is_of<Kind::real>},
    {"in", [](Self x, With a) { return Value(contains(a.get(0, "seq"), x)); }},
    {"integer", is_of<Kind::integer>},
    {"iterable", is_of<Kind::undefined, Kind::text, Kind::list, Kind::tuple, Kind::map>},
    {"mapping", is_of<Kind::map>},
    {"none", is_of<Kind::none>},
    {"number", is_of<Kind::boolean, Kind::integer, Kind::real>},
    {"odd", [](Self x, With) { return Value(x.whole() % 2 != 0); }},
    {"sequence", is_of<Kind::undefined, Kind::text, Kind::list, Kind::tuple, Kind::map>},
    {"string", is_of<Kind::text>},
    {"true", [](Self x, With) { return Value(x.is(Kind::boolean) && x.is_true()); }},
    {"undefined", is_of<Kind::undefined>},
    {"==", is_equal},
    {"eq", is_equal},
    {"equalto", is_equal},
    {"!=", is_unequal},
    {"ne", is_unequal},
    {"<", is_less},
    {"lt", is_less},
    {"lessthan", is_less},
    {">", is_greater},
    {"gt", is_greater},
    {"greaterthan", is_greater},
    {"<=", is_at_most},
    {"le", is_at_most},
    {">=", is_at_least},
    {"ge", is_at_least},
});

Filter find_in(const auto& table, std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Named::first);
  return found != table.end() ? found->second : nullptr;
}

}  // namespace

Filter find_filter(std::string_view name) { return find_in(filters, name); }
Filter find_test(std::string_view name) { return find_in(tests, name); }

}  // namespace reel::detail::jinja
