// From a JSON Schema to a grammar of valid values. It may leave some out, but never lets in
// another.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "core/require.hpp"
#include "text/grammar/json_grammar.hpp"

namespace reel::detail {
namespace {

constexpr int deepest_schema = 200;
constexpr Dim most_subschemas = 200'000;

constexpr auto followed_keywords = std::to_array<std::string_view>(
    {"type", "enum", "const", "anyOf", "allOf", "$ref", "properties", "required",
     "additionalProperties", "items", "prefixItems", "minItems", "maxItems", "minLength",
     "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"});

/// Any other keyword is a note, such as title, description and default.
constexpr auto refused_keywords = std::to_array<std::string_view>({"oneOf",
                                                                   "not",
                                                                   "if",
                                                                   "then",
                                                                   "else",
                                                                   "pattern",
                                                                   "format",
                                                                   "multipleOf",
                                                                   "uniqueItems",
                                                                   "contains",
                                                                   "minContains",
                                                                   "maxContains",
                                                                   "additionalItems",
                                                                   "unevaluatedItems",
                                                                   "minProperties",
                                                                   "maxProperties",
                                                                   "patternProperties",
                                                                   "propertyNames",
                                                                   "dependencies",
                                                                   "dependentRequired",
                                                                   "dependentSchemas",
                                                                   "unevaluatedProperties",
                                                                   "$dynamicRef",
                                                                   "$recursiveRef",
                                                                   "contentSchema",
                                                                   "extends",
                                                                   "disallow",
                                                                   "divisibleBy"});

bool has_type(const OrderedJson& value, std::string_view type) {
  if (type == "integer")
    return value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return type == value.type_name();
}

/// A %-escape of a URI's fragment is decoded.
std::string pointer_in(std::string_view reference) {
  std::string pointer;
  for (std::size_t i = 1; i < reference.size(); ++i) {
    unsigned byte = static_cast<unsigned char>(reference[i]);
    const char* digits = reference.data() + i + 1;
    if (byte == '%' && i + 2 < reference.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      i += 2;
    }
    pointer += static_cast<char>(byte);
  }
  return pointer;
}

class SchemaCompiler {
 public:
  using Rule = Grammar::Rule;

  SchemaCompiler(Grammar& grammar, const OrderedJson& root)
      : g_(grammar), json_(grammar), root_(root) {}

  /// `place` is the schema's pointer, for messages.
  Rule compile(const OrderedJson& schema, const std::string& place) {
    if (schema.is_boolean()) return schema.get<bool>() ? json_.any_value() : Grammar::nothing;
    require(schema.is_object(), "the schema at {:.200} is neither an object nor true or false",
            place);
    require(++depth_ <= deepest_schema && ++count_ <= most_subschemas,
            "the schema is over the limit of {} levels or of {} parts", deepest_schema,
            most_subschemas);
    const Rule rule = compile_rules({rules_of(schema, place), place});
    --depth_;
    return rule;
  }

 private:
  /// The keywords of one schema that constrain.
  struct Rules {
    bool has(const char* key) const { return json.contains(key); }
    void expect(bool condition, std::string_view key, std::string_view reason) const {
      require(condition, "the schema at {:.200} has \"{}\", {}", place, key, reason);
    }
    Dim count(const char* key, Dim fallback) const {
      if (!has(key)) return fallback;
      expect(has_type(json[key], "integer") && json[key] >= 0, key, "which is not a count");
      return static_cast<Dim>(std::min(json[key].get<double>(), 1e15));
    }
    const OrderedJson& list(const char* key) const {
      expect(json[key].is_array(), key, "which is not a list");
      return json[key];
    }
    Rules without(const char* key) const {
      Rules rest = *this;
      rest.json.erase(key);
      return rest;
    }

    OrderedJson json;
    std::string place;
  };

  static OrderedJson rules_of(const OrderedJson& schema, const std::string& place) {
    const Rules whole{{}, place};
    OrderedJson rules = OrderedJson::object();
    for (const auto& item : schema.items()) {
      const bool is_off = item.key() == "uniqueItems" && item.value() == false;
      whole.expect(is_off || std::ranges::count(refused_keywords, item.key()) == 0, item.key(),
                   "which reel does not follow; remove it, and check the reply for it yourself");
      whole.expect(item.key() != "$id" || place == "#", "$id", "which would move its references");
      if (std::ranges::count(followed_keywords, item.key()) > 0) rules[item.key()] = item.value();
    }
    return rules;
  }

  Rule compile_rules(const Rules& rules) {
    if (rules.has("$ref")) return compile_reference(rules);
    if (rules.has("allOf")) {
      rules.expect(rules.list("allOf").size() == 1, "allOf",
                   "which reel follows only with one schema");
      return compile_both(rules.without("allOf"), rules.json["allOf"][0], rules.place + "/allOf/0");
    }
    std::vector<Rule> choices;
    if (rules.has("anyOf")) {
      for (const OrderedJson& branch : rules.list("anyOf")) {
        const std::string place = fmt::format("{}/anyOf/{}", rules.place, choices.size());
        choices.push_back(compile_both(rules.without("anyOf"), branch, place));
      }
      return g_.either(choices);
    }
    if (rules.has("enum") || rules.has("const")) return compile_values(rules);
    if (rules.json.empty()) return json_.any_value();
    for (const std::string& type : types_of(rules)) choices.push_back(compile_type(rules, type));
    return g_.either(choices);
  }

  /// What both allow, if their keywords do not bear on each other.
  Rule compile_both(const Rules& outer, const OrderedJson& inner, const std::string& place) {
    if (outer.json.empty() || inner == false) return compile(inner, place);
    if (!inner.is_object())
      return inner == true ? compile(outer.json, place) : compile(inner, place);
    OrderedJson both = rules_of(inner, place);
    for (const auto& [key, its_rest] :
         {std::pair("properties", "additionalProperties"), {"prefixItems", "items"}}) {
      outer.expect(!(outer.has(key) && both.contains(its_rest)) &&
                       !(outer.has(its_rest) && both.contains(key)),
                   its_rest, "which reel cannot combine with the schema beside it");
    }
    for (const auto& item : outer.json.items()) {
      if (item.key() == "required" && both.contains("required") && both["required"].is_array()) {
        for (const OrderedJson& key : outer.list("required")) both["required"].push_back(key);
        continue;
      }
      outer.expect(
          both.emplace(item.key(), OrderedJson(item.value())).first.value() == item.value(),
          item.key(), "and so has the schema that it is combined with");
    }
    return compile(both, place);
  }

  Rule compile_reference(const Rules& rules) {
    const OrderedJson& reference = rules.json["$ref"];
    const std::string name = reference.is_string() ? reference.get<std::string>() : "";
    rules.expect(name == "#" || name.starts_with("#/"), "$ref",
                 "which does not point into this schema");
    const OrderedJson* target = nullptr;
    try {
      target = &root_.at(OrderedJson::json_pointer(pointer_in(name)));
    } catch (const OrderedJson::exception&) {
      rules.expect(false, "$ref", fmt::format("and there is nothing at {:.200}", name));
    }
    if (rules.json.size() > 1) return compile_both(rules.without("$ref"), *target, name);
    rules.expect(!without_a_byte_.contains(target), "$ref", "which leads back to itself");
    if (const auto known = references_.find(target); known != references_.end())
      return known->second;
    const Rule declared = references_[target] = g_.declare();
    without_a_byte_.insert(target);
    const Rule rule = compile(*target, name);
    without_a_byte_.erase(target);
    g_.define(declared, rule);
    return references_[target] = rule;
  }

  /// An item or a member's value, which comes after a bracket.
  Rule compile_inner(const OrderedJson& schema, const std::string& place) {
    std::set<const OrderedJson*> outer = std::exchange(without_a_byte_, {});
    const Rule rule = compile(schema, place);
    without_a_byte_ = std::move(outer);
    return rule;
  }

  Rule compile_values(const Rules& rules) {
    const char* key = rules.has("const") ? "const" : "enum";
    const Rules rest = rules.without(key);
    const bool is_by_type = rest.without("type").json.empty();
    rules.expect(
        is_by_type || references_.empty() || !(rest.has("properties") || rest.has("items")), key,
        "which reel cannot combine with the keywords beside it");
    const Rule others = is_by_type ? Grammar::nothing : compile_rules(rest);
    const std::vector<std::string> types = types_of(rest);
    std::vector<Rule> choices;
    for (const OrderedJson& value :
         rules.has("const") ? OrderedJson::array({rules.json[key]}) : rules.list(key)) {
      const bool fits =
          is_by_type
              ? std::ranges::any_of(types, [&](const auto& type) { return has_type(value, type); })
              : g_.is_complete(g_.after(others, value.dump()));
      if (fits) choices.push_back(json_.constant(value));
    }
    return g_.either(choices);
  }

  /// With no "type", the other keywords say which is meant.
  static std::vector<std::string> types_of(const Rules& rules) {
    const std::vector<std::string> all{"object",  "array",   "string", "number",
                                       "integer", "boolean", "null"};
    std::vector<std::string> types;
    if (rules.has("type")) {
      for (const OrderedJson& type : rules.json["type"]) {
        rules.expect(type.is_string() && std::ranges::count(all, type.get<std::string>()) > 0,
                     "type", fmt::format("and {:.80} is no type of JSON", type.dump()));
        types.push_back(type);
      }
      return types;
    }
    if (rules.has("properties") || rules.has("required") || rules.has("additionalProperties")) {
      types.emplace_back("object");
    }
    if (rules.has("items") || rules.has("prefixItems")) types.emplace_back("array");
    return types.empty() ? all : types;
  }

  static std::optional<NumberBound> bound_of(const Rules& rules, const char* key,
                                             const char* exclusive_key, double sign) {
    std::optional<NumberBound> tightest;
    for (const char* name : {key, exclusive_key}) {
      if (!rules.has(name)) continue;
      rules.expect(rules.json[name].is_number(), name, "which is not a number");
      const auto value = rules.json[name].get<double>();
      if (!tightest || sign * value >= sign * tightest->value)
        tightest = {value, name == exclusive_key};
    }
    return tightest;
  }

  Rule compile_type(const Rules& rules, const std::string& type) {
    if (type == "object") return compile_object(rules);
    if (type == "array") return compile_array(rules);
    if (type == "string") {
      return json_.string(rules.count("minLength", 0),
                          rules.count("maxLength", Grammar::unbounded));
    }
    if (type == "boolean") return g_.either({g_.text("true"), g_.text("false")});
    if (type == "null") return g_.text("null");
    return json_.number(type == "integer", bound_of(rules, "minimum", "exclusiveMinimum", 1),
                        bound_of(rules, "maximum", "exclusiveMaximum", -1));
  }

  Rule compile_optional(const Rules& rules, const char* key) {
    return rules.has(key) ? compile_inner(rules.json[key], rules.place + "/" + key)
                          : json_.any_value();
  }

  Rule compile_array(const Rules& rules) {
    rules.expect(!rules.has("items") || !rules.json["items"].is_array(), "items",
                 "which is a list; write that as prefixItems");
    std::vector<Rule> first;
    for (const OrderedJson& item :
         rules.has("prefixItems") ? rules.list("prefixItems") : OrderedJson::array()) {
      first.push_back(
          compile_inner(item, fmt::format("{}/prefixItems/{}", rules.place, first.size())));
    }
    return json_.array(first, compile_optional(rules, "items"), rules.count("minItems", 0),
                       rules.count("maxItems", Grammar::unbounded));
  }

  /// An object that names any keys gets no others.
  Rule compile_object(const Rules& rules) {
    const Rule others = compile_optional(rules, "additionalProperties");
    std::vector<JsonGrammar::Member> members;
    if (rules.has("properties")) {
      rules.expect(rules.json["properties"].is_object(), "properties", "which is not an object");
      for (const auto& item : rules.json["properties"].items()) {
        members.push_back({item.key(),
                           compile_inner(item.value(), rules.place + "/properties/" + item.key()),
                           false});
      }
    }
    for (const OrderedJson& key :
         rules.has("required") ? rules.list("required") : OrderedJson::array()) {
      rules.expect(key.is_string(), "required", "which is not a list of keys");
      const auto known =
          std::ranges::find(members, key.get<std::string>(), &JsonGrammar::Member::key);
      (known != members.end() ? *known
                              : members.emplace_back(JsonGrammar::Member{key, others, true}))
          .is_required = true;
    }
    return members.empty() ? json_.map(others) : json_.object(members);
  }

  Grammar& g_;
  JsonGrammar json_;
  const OrderedJson& root_;
  std::map<const OrderedJson*, Rule> references_;
  /// The references that are being followed, and have not come to a bracket yet.
  std::set<const OrderedJson*> without_a_byte_;
  int depth_ = 0;
  Dim count_ = 0;
};

}  // namespace

Grammar::Rule schema_rule(Grammar& grammar, const OrderedJson& schema) {
  const Grammar::Rule rule = SchemaCompiler(grammar, schema).compile(schema, "#");
  require(rule != Grammar::nothing, "no value is valid under the schema");
  return rule;
}

}  // namespace reel::detail
