#include "text/grammar/json_grammar.hpp"

#include <cmath>

#include "core/require.hpp"

namespace reel::detail {
namespace {

/// A bounded number with decimals counts in millionths. Past a billion, only whole ones may be
/// left.
constexpr Dim millionths = 1'000'000;
constexpr Dim largest_integer = 999'999'999'999'999'999;

/// A character of a string: well-formed UTF-8 with no control character, or an escape that is no
/// surrogate.
Grammar::Rule string_character(Grammar& g) {
  const Grammar::Rule tail = g.bytes(0x80, 0xBF);
  const Grammar::Rule hex = g.any_of("0123456789abcdefABCDEF");
  const Grammar::Rule code = g.either({g.sequence({g.any_of("0123456789abcefABCEF"), hex}),
                                       g.sequence({g.any_of("dD"), g.bytes('0', '7')})});
  const Grammar::Rule escaped =
      g.either({g.any_of("\"\\/bfnrt"), g.sequence({g.text("u"), code, hex, hex})});
  return g.either({g.bytes(0x20, 0x21), g.bytes(0x23, 0x5B), g.bytes(0x5D, 0x7E),
                   g.sequence({g.text("\\"), escaped}), g.sequence({g.bytes(0xC2, 0xDF), tail}),
                   g.sequence({g.bytes(0xE0, 0xE0), g.bytes(0xA0, 0xBF), tail}),
                   g.sequence({g.either({g.bytes(0xE1, 0xEC), g.bytes(0xEE, 0xEF)}), tail, tail}),
                   g.sequence({g.bytes(0xED, 0xED), g.bytes(0x80, 0x9F), tail}),
                   g.sequence({g.bytes(0xF0, 0xF0), g.bytes(0x90, 0xBF), tail, tail}),
                   g.sequence({g.bytes(0xF1, 0xF3), tail, tail, tail}),
                   g.sequence({g.bytes(0xF4, 0xF4), g.bytes(0x80, 0x8F), tail, tail})});
}

/// The first count of units that a lower bound allows.
Dim first_within(NumberBound bound, Dim unit) {
  // A double tells such counts apart, so the test below is the one that a reader makes.
  const double limit = unit == 1 ? 0x1p53 : 1e15;
  const auto scale = static_cast<double>(unit);
  if (bound.value * scale >= limit) return largest_integer + 1;
  Dim count = static_cast<Dim>(std::max(std::floor(bound.value * scale), -limit)) - 1;
  const auto is_within = [&] {
    const double value = static_cast<double>(count) / scale;
    return bound.is_exclusive ? value > bound.value : value >= bound.value;
  };
  while (!is_within()) ++count;
  return count;
}

}  // namespace

JsonGrammar::JsonGrammar(Grammar& grammar)
    : g_(grammar),
      digit_(g_.bytes('0', '9')),
      space_(g_.either({Grammar::empty, g_.text(" "),
                        g_.sequence({g_.text("\n"), g_.repeat(g_.any_of(" \t"), 0, 20)})})),
      comma_(g_.sequence({g_.text(","), space_})),
      colon_(g_.sequence({g_.text(":"), g_.optional(g_.text(" "))})),
      character_(string_character(g_)),
      any_value_(g_.declare()) {
  g_.define(any_value_,
            g_.either({string(), number(false), g_.text("true"), g_.text("false"), g_.text("null"),
                       map(any_value_), array({}, any_value_, 0, Grammar::unbounded)}));
}

Grammar::Rule JsonGrammar::string(Dim shortest, Dim longest) {
  return g_.sequence({g_.text("\""), g_.repeat(character_, shortest, longest), g_.text("\"")});
}

/// Both have as many digits.
Grammar::Rule JsonGrammar::digits_between(std::string_view low, std::string_view high) {
  if (low.empty()) return Grammar::empty;
  const auto starting = [&](char first, std::string_view from, std::string_view to) {
    return g_.sequence({g_.any_of({&first, 1}), digits_between(from, to)});
  };
  const Dim rest = std::ssize(low) - 1;
  if (low[0] == high[0]) return starting(low[0], low.substr(1), high.substr(1));
  if (low.find_first_not_of('0') == std::string::npos &&
      high.find_first_not_of('9') == std::string::npos) {
    return g_.repeat(digit_, rest + 1, rest + 1);
  }
  return g_.either({starting(low[0], low.substr(1), std::string(rest, '9')),
                    g_.sequence({g_.bytes(low[0] + 1, high[0] - 1), g_.repeat(digit_, rest, rest)}),
                    starting(high[0], std::string(rest, '0'), high.substr(1))});
}

Grammar::Rule JsonGrammar::whole_between(Dim low, Dim high) {
  std::vector<Rule> lengths;
  for (Dim first = 0, last = 9; first <= high;
       first = last + 1, last = std::min(last, high / 10) * 10 + 9) {
    if (std::max(low, first) > std::min(high, last)) continue;
    lengths.push_back(
        digits_between(std::to_string(std::max(low, first)), std::to_string(std::min(high, last))));
  }
  return g_.either(lengths);
}

/// The decimals, which may stop wherever zeros could follow.
Grammar::Rule JsonGrammar::decimals_between(std::string_view low, std::string_view high,
                                            bool is_first) {
  const bool may_stop = low.find_first_not_of('0') == std::string::npos;
  if (low.empty()) return Grammar::empty;
  const Dim rest = std::ssize(low) - 1;
  const auto starting = [&](char first, std::string_view from, std::string_view to) {
    return g_.sequence({g_.any_of({&first, 1}), decimals_between(from, to, false)});
  };
  Rule more = Grammar::nothing;
  if (may_stop && high.find_first_not_of('9') == std::string::npos) {
    more = g_.repeat(digit_, 1, rest + 1);
  } else if (low[0] == high[0]) {
    more = starting(low[0], low.substr(1), high.substr(1));
  } else {
    more = g_.either({starting(low[0], low.substr(1), std::string(rest, '9')),
                      g_.sequence({g_.bytes(low[0] + 1, high[0] - 1), g_.repeat(digit_, 0, rest)}),
                      starting(high[0], std::string(rest, '0'), high.substr(1))});
  }
  if (is_first) more = g_.sequence({g_.text("."), more});
  return may_stop ? g_.optional(more) : more;
}

/// The bounds are at least 0.
Grammar::Rule JsonGrammar::magnitude_between(Dim low, Dim high, bool is_integer) {
  if (low > high) return Grammar::nothing;
  if (is_integer) return whole_between(low, high);
  const auto part = [&](Dim first, Dim last, Dim from, Dim to) {
    return g_.sequence(
        {whole_between(first, last),
         decimals_between(fmt::format("{:06}", from), fmt::format("{:06}", to), true)});
  };
  const Dim first = low / millionths;
  const Dim last = high / millionths;
  if (first == last) return part(first, last, low % millionths, high % millionths);
  return g_.either({part(first, first, low % millionths, millionths - 1),
                    part(first + 1, last - 1, 0, millionths - 1),
                    part(last, last, 0, high % millionths)});
}

Grammar::Rule JsonGrammar::number(bool is_integer, std::optional<NumberBound> low,
                                  std::optional<NumberBound> high) {
  const Rule minus = g_.text("-");
  if (!is_integer && !low && !high) {
    const Rule exponent =
        g_.sequence({g_.any_of("eE"), g_.optional(g_.any_of("+-")), g_.repeat(digit_, 1, 2)});
    return g_.sequence({g_.optional(minus), whole_between(0, largest_integer),
                        g_.optional(g_.sequence({g_.text("."), g_.repeat(digit_, 1, 16)})),
                        g_.optional(exponent)});
  }
  const Dim unit = is_integer ? 1 : millionths;
  const Dim least = low ? first_within(*low, unit) : -largest_integer;
  const Dim most = high ? -first_within({-high->value, high->is_exclusive}, unit) : largest_integer;
  return g_.either(
      {is_integer ? Grammar::nothing : number(true, low, high),
       magnitude_between(std::max<Dim>(least, 0), most, is_integer),
       g_.sequence({minus, magnitude_between(std::max<Dim>(-most, 1), -least, is_integer)})});
}

Grammar::Rule JsonGrammar::constant(const OrderedJson& value) {
  if (value.is_object()) {
    std::vector<Member> members;
    for (const auto& item : value.items())
      members.push_back({item.key(), constant(item.value()), true});
    return object(members);
  }
  if (!value.is_array()) return g_.text(value.dump());
  std::vector<Rule> items;
  for (const OrderedJson& item : value) items.push_back(constant(item));
  return array(items, Grammar::nothing, std::ssize(items), std::ssize(items));
}

Grammar::Rule JsonGrammar::enclosed(char open, Rule items, bool may_be_empty, char close) {
  const Rule filled = g_.sequence({space_, items, space_});
  return g_.sequence(
      {g_.any_of({&open, 1}), may_be_empty ? g_.optional(filled) : filled, g_.any_of({&close, 1})});
}

Grammar::Rule JsonGrammar::array(const std::vector<Rule>& first, Rule later, Dim fewest, Dim most) {
  const bool is_bounded = most != Grammar::unbounded;
  if (is_bounded && most < std::max<Dim>(fewest, 1))
    return fewest > most ? Grammar::nothing : g_.text("[]");
  const Dim listed =
      std::max<Dim>(is_bounded ? std::min(most, std::ssize(first)) : std::ssize(first), 1);
  Rule rest = g_.repeat(g_.sequence({comma_, later}), std::max<Dim>(fewest - listed, 0),
                        is_bounded ? most - listed : most);
  for (Dim i = listed - 1; i > 0; --i) {
    rest = g_.sequence({comma_, first[i], rest});
    if (i >= fewest) rest = g_.optional(rest);
  }
  return enclosed('[', g_.sequence({first.empty() ? later : first[0], rest}), fewest == 0, ']');
}

Grammar::Rule JsonGrammar::object(const std::vector<Member>& members) {
  // The members from here on, where one is still to come, and where one has been already.
  Rule next = Grammar::nothing;
  Rule rest = Grammar::empty;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    const Rule own = g_.sequence({g_.text(Json(member->key).dump()), colon_, member->value, rest});
    const bool may_end = !member->is_required && g_.is_complete(rest);
    next = member->is_required ? own : g_.either({own, next});
    rest = g_.sequence({comma_, next});
    if (may_end) rest = g_.optional(rest);
  }
  return enclosed('{', next, g_.is_complete(rest), '}');
}

Grammar::Rule JsonGrammar::map(Rule value) {
  const Rule member = g_.sequence({string(), colon_, value});
  const Rule others = g_.repeat(g_.sequence({comma_, member}), 0, Grammar::unbounded);
  return enclosed('{', g_.sequence({member, others}), true, '}');
}

}  // namespace reel::detail
