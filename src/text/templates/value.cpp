#include "text/templates/value.hpp"

#include <algorithm>
#include <cstring>

#include "core/require.hpp"
#include "text/unicode.hpp"

namespace reel::detail::jinja {
namespace {

/// Printing, comparing and freeing a value all recurse.
constexpr int deepest_value = 100;

thread_local constinit std::size_t units_left = SIZE_MAX;

template <class T>
T& object_in(const Value& value, bool is_of_kind, const char* wanted) {
  require(is_of_kind, "{} is not {}", value.description(), wanted);
  return *static_cast<T*>(value.data.get());
}

int depth_around(int depth, const Value& item) {
  require(item.depth < deepest_value, "a value is nested over the limit of {} levels",
          deepest_value);
  return std::max(depth, item.depth + 1);
}

}  // namespace

void spend(std::size_t units) {
  require(units <= units_left, "it is over the limit of its steps and its memory");
  units_left -= units;
}

Budget::Budget(std::size_t units) { units_left = units; }
Budget::~Budget() { units_left = SIZE_MAX; }

Text Text::sub(std::size_t start, std::size_t count) const {
  Text part;
  part.bytes = bytes.substr(start, count);
  part.marks = marks.substr(start, count);
  spend(part.size());
  return part;
}

Text& Text::operator+=(const Text& more) {
  spend(more.size() + 1);
  bytes += more.bytes;
  marks += more.marks;
  return *this;
}

Value::Value(Text text) : kind(Kind::text) {
  spend(text.size() + 64);
  data = std::make_shared<Text>(std::move(text));
}

Value::Value(List items, Kind as) : kind(as) {
  spend(16 * items.size() + 64);
  for (const Value& item : items) depth = depth_around(depth, item);
  data = std::make_shared<List>(std::move(items));
}

Value::Value(Members members, Kind as) : kind(as) {
  spend(32 * members.size() + 64);
  for (const auto& [key, value] : members) depth = depth_around(depth_around(depth, key), value);
  data = std::make_shared<Members>(std::move(members));
}

Value::Value(Function function)
    : kind(Kind::function), data(std::make_shared<Function>(std::move(function))) {}

Value Value::missing(std::string_view name) {
  Value value;
  value.data = std::make_shared<Undefined>(Undefined{std::string(name.substr(0, 80))});
  return value;
}

bool Value::is_true() const {
  switch (kind) {
    case Kind::undefined:
    case Kind::none: return false;
    case Kind::text: return text().size() > 0;
    case Kind::list:
    case Kind::tuple: return !list().empty();
    case Kind::map: return !members().empty();
    default: return !is_number() || number() != 0;
  }
}

Dim Value::whole() const {
  require(is_whole(), "{} is not a whole number", description());
  return integer;
}

double Value::number() const {
  require(is_number(), "{} is not a number", description());
  return is(Kind::real) ? real : static_cast<double>(whole());
}

const Text& Value::text() const { return object_in<Text>(*this, is(Kind::text), "a string"); }
const List& Value::list() const { return object_in<List>(*this, is_list(), "a list"); }
Members& Value::members() const {
  return object_in<Members>(*this, is(Kind::map) || is(Kind::space), "a mapping");
}
const Function& Value::function() const {
  return object_in<Function>(*this, is(Kind::function), "a function that reel has");
}

const Value* Value::find(const Value& key) const {
  for (const auto& [own, value] : members()) {
    if (equal(own, key)) return &value;
  }
  return nullptr;
}

std::string Value::description() const {
  constexpr std::array names{
      "an undefined value", "none",   "a boolean", "an integer", "a float",
      "a string",           "a list", "a tuple",   "a mapping",  "a namespace",
      "a function"};
  if (!is(Kind::undefined) || data == nullptr) return names.at(static_cast<std::size_t>(kind));
  return fmt::format("the undefined '{}'", static_cast<const Undefined*>(data.get())->name);
}

Value Arguments::get(std::size_t place, std::string_view name, const Value& fallback) const {
  if (place < given.size()) return given[place];
  const auto found =
      std::ranges::find(named, name, [](const auto& x) { return std::string_view(x.first); });
  return found != named.end() ? found->second : fallback;
}

void Arguments::allow(std::initializer_list<std::string_view> names) const {
  require(given.size() <= names.size(), "a call has {} arguments, where reel takes {}",
          given.size(), names.size());
  for (const auto& argument : named) {
    require(std::ranges::count(names, argument.first) > 0, "reel lacks the argument '{:.80}' here",
            argument.first);
  }
}

Value from_json(const OrderedJson& json, bool is_given) {
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), is_given);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) {
    const bool is_whole =
        json.is_number_integer() && (!json.is_number_unsigned() || json.get<Dim>() >= 0);
    return is_whole ? Value(json.get<Dim>()) : Value(json.get<double>());
  }
  if (json.is_null()) return nullptr;
  List items;
  Members members;
  for (const auto& item : json.items()) {
    if (json.is_array()) items.push_back(from_json(item.value(), is_given));
    if (json.is_object())
      members.emplace_back(Text(item.key(), is_given), from_json(item.value(), is_given));
  }
  return json.is_array() ? Value(std::move(items)) : Value(std::move(members));
}

bool equal(const Value& a, const Value& b) {
  spend(4);
  if (a.is_whole() && b.is_whole()) return a.whole() == b.whole();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind != b.kind) return false;
  if (a.is(Value::Kind::text)) {
    spend(std::min(a.text().size(), b.text().size()) / 8);
    return a.text().bytes == b.text().bytes;
  }
  if (a.is_list()) return std::ranges::equal(a.list(), b.list(), equal);
  if (!a.is(Value::Kind::map)) return a.is(Value::Kind::undefined) || a.data == b.data;
  return a.members().size() == b.members().size() &&
         std::ranges::all_of(a.members(), [&](const auto& member) {
           const Value* other = b.find(member.first);
           return other != nullptr && equal(member.second, *other);
         });
}

bool less(const Value& a, const Value& b) {
  spend(4);
  if (a.is_whole() && b.is_whole()) return a.whole() < b.whole();
  if (a.is_number()) return a.number() < b.number();
  if (a.is_list()) return std::ranges::lexicographical_compare(a.list(), b.list(), less);
  spend(std::min(a.text().size(), b.text().size()) / 8);
  return a.text().bytes < b.text().bytes;
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is(Value::Kind::map)) return whole.find(part) != nullptr;
  if (whole.is(Value::Kind::text))
    return find_text(whole.text(), part.text(), 0) != std::string::npos;
  return std::ranges::any_of(items_of(whole), [&](const Value& item) { return equal(item, part); });
}

std::size_t find_text(const Text& whole, const Text& part, std::size_t from) {
  const std::size_t rest = whole.size() - std::min(from, whole.size());
  // Unlike string::find, this takes linear time whatever the texts.
  const void* found =
      memmem(whole.bytes.data() + whole.size() - rest, rest, part.bytes.data(), part.size());
  const std::size_t place =
      found != nullptr ? static_cast<const char*>(found) - whole.bytes.data() : std::string::npos;
  spend((found != nullptr ? place - from : rest) / 8 + part.size() + 1);
  return place;
}

std::vector<std::size_t> character_starts(const Text& text) {
  spend(text.size());
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || starts_character(text.bytes[i])) starts.push_back(i);
  }
  return starts;
}

List items_of(const Value& value) {
  List items;
  if (value.is(Value::Kind::text)) {
    const std::vector<std::size_t> starts = character_starts(value.text());
    for (std::size_t i = 1; i < starts.size(); ++i) {
      items.emplace_back(value.text().sub(starts[i - 1], starts[i] - starts[i - 1]));
    }
  } else if (value.is(Value::Kind::map)) {
    for (const auto& member : value.members()) items.push_back(member.first);
  } else if (!value.is(Value::Kind::undefined)) {
    items = value.list();
  }
  spend(16 * items.size());
  return items;
}

}  // namespace reel::detail::jinja
