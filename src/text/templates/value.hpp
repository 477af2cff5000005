#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/json.hpp"
#include "reel/shape.hpp"

// The values of a Jinja template, which behave as Python's do.
namespace reel::detail::jinja {

/// UTF-8 that remembers which of its bytes came from the messages, and so must stay text.
struct Text {
  Text() = default;
  explicit Text(std::string_view own, bool is_given = false)
      : bytes(own), marks(own.size(), is_given ? 1 : 0) {}

  std::size_t size() const { return bytes.size(); }
  bool has_given() const { return marks.find('\1') != std::string::npos; }
  Text sub(std::size_t start, std::size_t count = std::string::npos) const;
  Text& operator+=(const Text& more);

  std::string bytes;
  /// 1 for each such byte, and else 0.
  std::string marks;
};

struct Value;
using List = std::vector<Value>;
/// In the order of their making.
using Members = std::vector<std::pair<Value, Value>>;

struct Arguments;
using Function = std::function<Value(const Arguments&)>;

struct Undefined {
  /// What was looked for.
  std::string name;
};

struct Value {
  enum class Kind {
    undefined,
    none,
    boolean,
    integer,
    real,
    text,
    list,
    tuple,
    map,
    space,
    function
  };

  Value() = default;
  Value(std::nullptr_t) : kind(Kind::none) {}
  Value(bool flag) : kind(Kind::boolean), integer(flag ? 1 : 0) {}
  Value(Dim number) : kind(Kind::integer), integer(number) {}
  Value(double number) : kind(Kind::real), real(number) {}
  Value(Text text);
  Value(const char*) = delete;
  Value(List items, Kind as = Kind::list);
  /// Only a namespace's members may change.
  Value(Members members, Kind as = Kind::map);
  Value(Function function);
  static Value missing(std::string_view name);

  bool is(Kind wanted) const { return kind == wanted; }
  bool is_whole() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_list() const { return is(Kind::list) || is(Kind::tuple); }
  bool is_true() const;

  // Each throws for another kind.
  Dim whole() const;
  double number() const;
  const Text& text() const;
  const List& list() const;
  Members& members() const;
  const Function& function() const;
  /// Null if a map or a namespace lacks the key.
  const Value* find(const Value& key) const;

  /// Such as "a list", for messages.
  std::string description() const;

  Kind kind = Kind::undefined;
  /// How deeply lists and maps are nested in it.
  int depth = 0;
  /// One of these holds it, by its kind.
  Dim integer = 0;
  double real = 0;
  std::shared_ptr<void> data;
};

inline Value text_value(std::string_view own) { return Text(own); }

struct Arguments {
  /// The argument in this place or of this name, or else `fallback`.
  Value get(std::size_t place, std::string_view name, const Value& fallback = {}) const;
  /// Throws for more arguments than `names`, and for one of another name.
  void allow(std::initializer_list<std::string_view> names) const;

  List given{};
  std::vector<std::pair<std::string, Value>> named{};
};

/// In braces, clang would take a list for all the arguments, and GCC for the first.
inline Arguments one_argument(const Value& value) { return {List(1, value)}; }

/// Counts the work and the memory of the render on this thread, and throws at their limit.
void spend(std::size_t units);

/// While it lives, `spend` counts from 0.
class Budget {
 public:
  explicit Budget(std::size_t units);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();
};

/// `is_given` marks its texts.
Value from_json(const OrderedJson& json, bool is_given);

bool equal(const Value& a, const Value& b);
bool less(const Value& a, const Value& b);
bool contains(const Value& whole, const Value& part);
/// The first place from `from` on, which is within `whole`, or npos.
std::size_t find_text(const Text& whole, const Text& part, std::size_t from);
/// What a loop over it goes through.
List items_of(const Value& value);
/// Where each character starts, and then the end.
std::vector<std::size_t> character_starts(const Text& text);

// printing.cpp
/// As Python's str.
Text to_text(const Value& value);

struct JsonStyle {
  std::optional<std::string> indent{};
  std::string comma = ", ", colon = ": ";
  bool is_ascii = false, sorts_keys = false;
};
/// As Python's json.dumps.
Text to_json(const Value& value, const JsonStyle& style);

// operators.cpp
/// `sign` is one of + - * / // % ** ~.
Value operate(std::string_view sign, const Value& a, const Value& b);
/// An element, a member or a method, or undefined. A dot prefers the method, and brackets the
/// member.
Value look_into(const Value& whole, const Value& key, bool is_dot);
Value slice_of(const Value& whole, const Value& start, const Value& stop, const Value& step);

// methods.cpp and filters.cpp. Each gives null for a name that reel lacks.
using Filter = Value (*)(const Value& self, const Arguments& arguments);
Filter find_method(const Value& self, std::string_view name);
Filter find_filter(std::string_view name);
Filter find_test(std::string_view name);

}  // namespace reel::detail::jinja
