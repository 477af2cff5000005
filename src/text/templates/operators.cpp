#include <algorithm>
#include <cmath>

#include "core/require.hpp"
#include "text/templates/value.hpp"

namespace reel::detail::jinja {
namespace {

using Kind = Value::Kind;

Value operate_on_numbers(std::string_view sign, const Value& a, const Value& b) {
  const double x = a.number();
  const double y = b.number();
  require(y != 0 || (sign[0] != '/' && sign != "%"), "it divides by zero");
  const double real = sign == "+"    ? x + y
                      : sign == "-"  ? x - y
                      : sign == "*"  ? x * y
                      : sign == "/"  ? x / y
                      : sign == "//" ? std::floor(x / y)
                      : sign == "%"  ? x - y * std::floor(x / y)
                                     : std::pow(x, y);
  if (!a.is_whole() || !b.is_whole() || sign == "/" || (sign == "**" && y < 0)) return real;
  require(std::max({std::abs(x), std::abs(y), std::abs(real)}) < 0x1p52,
          "an integer is over the limit of 52 bits");
  return static_cast<Dim>(std::llround(real));
}

Value repeated(const Value& part, Dim count) {
  const bool is_text = part.is(Kind::text);
  Text text;
  List items;
  for (Dim i = 0; i < count; ++i) {
    spend(is_text ? 1 : 16 * part.list().size() + 1);
    if (is_text) text += part.text();
    if (!is_text) items.insert(items.end(), part.list().begin(), part.list().end());
  }
  return is_text ? Value(std::move(text)) : Value(std::move(items), part.kind);
}

/// Calls take(index) for each index of a Python slice.
void for_each_index(Dim size, const Value& start, const Value& stop, Dim step, const auto& take) {
  const Dim lowest = step < 0 ? -1 : 0;
  const auto bound = [&](const Value& given, Dim usual) {
    if (given.is(Kind::none)) return usual;
    return std::clamp(given.whole() < 0 ? given.whole() + size : given.whole(), lowest,
                      size + lowest);
  };
  const Dim end = bound(stop, step < 0 ? -1 : size);
  for (Dim i = bound(start, step < 0 ? size - 1 : 0); step < 0 ? i > end : i < end; i += step)
    take(i);
}

}  // namespace

Value operate(std::string_view sign, const Value& a, const Value& b) {
  if (sign == "~") return to_text(a) += to_text(b);
  if (a.is_number() && b.is_number()) return operate_on_numbers(sign, a, b);
  const auto is_sequence = [](const Value& x) { return x.is(Kind::text) || x.is_list(); };
  if (sign == "*" && is_sequence(a) && b.is_whole()) return repeated(a, b.whole());
  if (sign == "*" && is_sequence(b) && a.is_whole()) return repeated(b, a.whole());
  require(sign != "%" || !a.is(Kind::text), "reel lacks the formatting of strings with %");
  require(sign == "+" && is_sequence(a) && a.kind == b.kind, "there is no {} {} {}",
          a.description(), sign, b.description());
  if (a.is(Kind::text)) {
    Text both = a.text();
    both += b.text();
    return both;
  }
  List both = a.list();
  both.insert(both.end(), b.list().begin(), b.list().end());
  return {std::move(both), a.kind};
}

Value look_into(const Value& whole, const Value& key, bool is_dot) {
  const std::string name = key.is(Kind::text) ? key.text().bytes.substr(0, 80) : "item";
  require(!whole.is(Kind::undefined), "{} has no '{}'", whole.description(), name);
  const Value* member = whole.is(Kind::map) || whole.is(Kind::space) ? whole.find(key) : nullptr;
  if (const Filter method = key.is(Kind::text) && (is_dot || member == nullptr)
                                ? find_method(whole, name)
                                : nullptr) {
    Value bound(Function([=](const Arguments& arguments) { return method(whole, arguments); }));
    bound.depth = whole.depth + 1;
    return bound;
  }
  if (member != nullptr) return *member;
  if (key.is_whole() && (whole.is_list() || whole.is(Kind::text))) {
    const std::vector<std::size_t> starts =
        whole.is_list() ? std::vector<std::size_t>() : character_starts(whole.text());
    const Dim size = whole.is_list() ? std::ssize(whole.list()) : std::ssize(starts) - 1;
    const Dim index = key.whole() < 0 ? key.whole() + size : key.whole();
    if (index >= 0 && index < size) {
      return whole.is_list() ? whole.list()[index]
                             : whole.text().sub(starts[index], starts[index + 1] - starts[index]);
    }
  }
  return Value::missing(name);
}

Value slice_of(const Value& whole, const Value& start, const Value& stop, const Value& step) {
  const Dim stride = step.is(Kind::none) ? 1 : std::clamp<Dim>(step.whole(), -INT32_MAX, INT32_MAX);
  require(stride != 0, "a slice has the step 0");
  if (!whole.is(Kind::text)) {
    List items;
    for_each_index(std::ssize(whole.list()), start, stop, stride,
                   [&](Dim i) { items.push_back(whole.list()[i]); });
    return {std::move(items), whole.kind};
  }
  const std::vector<std::size_t> starts = character_starts(whole.text());
  Text part;
  for_each_index(std::ssize(starts) - 1, start, stop, stride,
                 [&](Dim i) { part += whole.text().sub(starts[i], starts[i + 1] - starts[i]); });
  return part;
}

}  // namespace reel::detail::jinja
