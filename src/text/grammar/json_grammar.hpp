#pragma once

#include <optional>

#include "io/json.hpp"
#include "text/grammar/grammar.hpp"

// JSON's own syntax. White space and the digits of a number are limited, as a model that could go
// on with them for ever sometimes does.
namespace reel::detail {

struct NumberBound {
  double value;
  bool is_exclusive;
};

class JsonGrammar {
 public:
  using Rule = Grammar::Rule;

  explicit JsonGrammar(Grammar& grammar);

  /// The lengths count characters.
  Rule string(Dim shortest = 0, Dim longest = Grammar::unbounded);
  /// With a bound, it has no exponent and at most six decimals.
  Rule number(bool is_integer, std::optional<NumberBound> low = {},
              std::optional<NumberBound> high = {});
  /// Just this value.
  Rule constant(const OrderedJson& value);
  /// An array whose first items are those of `first`, and whose others are `later`.
  Rule array(const std::vector<Rule>& first, Rule later, Dim fewest, Dim most);

  struct Member {
    std::string key;
    Rule value;
    bool is_required;
  };
  /// The members in their order.
  Rule object(const std::vector<Member>& members);
  /// An object with any keys.
  Rule map(Rule value);
  Rule any_value() const { return any_value_; }

 private:
  Rule enclosed(char open, Rule items, bool may_be_empty, char close);
  Rule digits_between(std::string_view low, std::string_view high);
  Rule whole_between(Dim low, Dim high);
  Rule decimals_between(std::string_view low, std::string_view high, bool is_first);
  Rule magnitude_between(Dim low, Dim high, bool is_integer);

  Grammar& g_;
  Rule digit_, space_, comma_, colon_, character_, any_value_;
};

/// Throws, naming the place in the schema, on a keyword that reel does not follow.
Grammar::Rule schema_rule(Grammar& grammar, const OrderedJson& schema);

}  // namespace reel::detail
