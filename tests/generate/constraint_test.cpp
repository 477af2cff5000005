#include <nlohmann/json.hpp>

#include "generate/engines.hpp"

namespace reel::test {
namespace {

using Texts = std::vector<std::string>;

struct Constrained {
  bool takes(const Constraint& constraint, const std::string& text) const {
    Tokens tokens = tokenizer.encode(text);
    tokens.push_back(end);
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const Tensor allowed =
          constraint.allowed(std::span(tokens).first(i), tokenizer.size(), Tokens{end});
      if (!select(allowed, 0, tokens[i]).item<bool>()) return false;
    }
    return true;
  }

  void check(const std::string& schema, const Texts& valid, const Texts& invalid) const {
    const Constraint constraint = Constraint::json_schema(schema, tokenizer);
    for (const Texts* texts : {&valid, &invalid}) {
      for (const std::string& text : *texts) {
        CAPTURE(schema, text);
        CHECK(takes(constraint, text) == (texts == &valid));
      }
    }
  }

  Tokenizer tokenizer =
      Tokenizer::train({R"({"name": "né", "n": [12, 34, true]} {"name": "a\n", "n": null})"},
                       {.merges = 25, .special_tokens = {"<end>"}});
  Dim end = tokenizer.encode("<end>", {.match_special = true}).at(0);
};

TEST_CASE_METHOD(Constrained, "a schema's strings are JSON's, and their length counts characters") {
  check(R"({"type": "string"})", {R"("")", R"("né\n\"\u00e9🙂")", R"("<end>")"},
        {R"(")", "\"a\nb\"", R"("\x")", R"("\ud800")", "1", R"("a"b)"});
  check(R"({"type": "string", "minLength": 2, "maxLength": 3})", {R"("é🙂")", R"("\n\tb")"},
        {R"("🙂")", R"("abcd")"});
}

TEST_CASE_METHOD(Constrained, "a schema's numbers keep to their bounds") {
  check(R"({"type": "number"})", {"0", "-1.25", "3e5"}, {"01", "1.", "+1", "-", ".5", "NaN"});
  check(R"({"type": "number", "minimum": 1.6e9, "maximum": 2e9})", {"1700000000"}, {"1500000000"});
  const Constraint range = Constraint::json_schema(
      R"({"type": "integer", "minimum": -17, "exclusiveMaximum": 230})", tokenizer);
  for (int n = -120; n < 320; ++n) CHECK(takes(range, std::to_string(n)) == (n >= -17 && n < 230));
  check(R"({"type": "number", "exclusiveMinimum": 0, "maximum": 2.5})",
        {"0.01", "1", "2.5", "2.49"}, {"0", "0.0", "-1", "2.51", "3", "1e9"});
}

TEST_CASE_METHOD(Constrained, "a schema's objects and arrays") {
  check(
      R"({"type": "object", "properties": {"name": {"type": "string"}, "n": {"type": "null"}, "z": {}}, "required": ["n"]})",
      {R"({"n": null})", R"({"name":"a","n":null})", "{\n  \"n\": null,\n  \"z\": [{}]\n}"},
      {"{}", R"({"name": "a"})", R"({"n": null,})", R"({"n": 1})", R"({"n": null, "n": null})"});
  check(R"({"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 2})",
        {"[true]", "[true, false]"}, {"[]", "[true, true, true]", "[1]", "[true,]"});
  check(R"({"prefixItems": [{"const": 1}], "items": false})", {"[1]", "[]"}, {"[1, 1]", "[2]"});
  check(R"({"additionalProperties": {"type": "integer"}})", {"{}", R"({"a": 1, "b": 2})"},
        {R"({"a": "b"})"});
}

TEST_CASE_METHOD(Constrained, "a schema's enums, alternatives and references") {
  check(R"({"enum": ["a", 1, 12, null, {"k": [2]}]})",
        {R"("a")", "1", "12", "null", R"({"k": [2]})"}, {"2", R"("b")"});
  check(R"({"type": "string", "enum": ["a", 1]})", {R"("a")"}, {"1"});
  check(R"({"anyOf": [{"type": "integer"}, {"type": "array", "items": {"$ref": "#"}}]})",
        {"[1, [[], 2]]", "5"}, {"[1, [true]]"});
  check(R"({"$defs": {"a/b": {"type": "null"}}, "title": "t", "items": {"$ref": "#/$defs/a~1b"}})",
        {"[null]"}, {"[0]"});
}

TEST_CASE_METHOD(Constrained,
                 "a keyword that is not followed is refused by name, as is a faulty schema") {
  for (const auto& row : std::vector<std::pair<std::string, std::string>>{
           {R"({"properties": {"a": {"pattern": "x"}}})", R"(#/properties/a has "pattern")"},
           {R"({"oneOf": []})", "oneOf"},
           {R"({"format": "date"})", "format"},
           {R"({"uniqueItems": true})", "uniqueItems"},
           {R"({"$ref": "other.json"})", "does not point into"},
           {R"({"$ref": "#"})", "leads back"},
           {R"({"$ref": "#/none"})", "nothing at"},
           {R"({"type": "text"})", "no type of JSON"},
           {R"({"type": "integer", "minimum": 3, "maximum": 2})", "no value is valid"},
           {"{", "JSON"}}) {
    CHECK_REFUSED(Constraint::json_schema(row.first, tokenizer), row.second);
  }
}

TEST_CASE_METHOD(
    Constrained,
    "a random model's finished replies keep to the schema, and others say they are cut") {
  const auto model = lively_model(nn::Positions::rotary, 0, tokenizer.size() + 2);
  nn::GenerateOptions options{
      .max_tokens = 300, .sampling = {.temperature = 3}, .end_tokens = {end}};
  options.constraint = Constraint::json_schema(
      R"({"properties": {"name": {"type": "string", "maxLength": 4}, "n": {"type": "integer", "minimum": 5, "maximum": 40}},
          "required": ["name", "n"]})",
      tokenizer);
  for (const nn::Continuation& reply :
       generate(Key(1), model, tokenizer, Texts(12, "a"), options)) {
    REQUIRE(reply.ending == nn::Ending::end_token);
    const auto value = nlohmann::json::parse(reply.text);
    CHECK((value.size() == 2 && value["name"].is_string() && value["n"] >= 5 && value["n"] <= 40));
  }
  options.max_tokens = 3;
  CHECK(generate(Key(1), model, tokenizer, {"a"}, options)[0].ending == nn::Ending::max_tokens);
}

TEST_CASE_METHOD(Constrained, "no processor breaks a constraint, or leaves it without a token") {
  const auto model = lively_model(nn::Positions::rotary, 0, tokenizer.size());
  nn::GenerateOptions options{
      .max_tokens = 3, .end_tokens = {end}, .constraint = Constraint::one_of({"xxxxx"}, tokenizer)};
  options.processors = {nn::processors::no_repeated_ngrams(1), nn::processors::forced_end({end})};
  CHECK(generate(Key(1), model, tokenizer, {"a"}, options)[0].ending == nn::Ending::max_tokens);
  options.max_tokens = 9;
  CHECK(generate(Key(1), model, tokenizer, {"a"}, options)[0].text.ends_with("xxxxx"));
  options.beams.emplace();
  CHECK(generate(Key(1), model, tokenizer, {"a"}, options)[0].text.ends_with("xxxxx"));
  options.end_tokens.clear();
  CHECK_REFUSED(generate(Key(1), model, tokenizer, {"a"}, options), "needs an end token");
}

TEST_CASE_METHOD(Constrained, "a choice is one of its texts, also if one starts another") {
  const Constraint choice = Constraint::one_of({"no", "none", "né"}, tokenizer);
  for (const char* text : {"no", "none", "né", " no"}) CHECK(takes(choice, text));
  for (const char* text : {"", "non", "nones"}) CHECK_FALSE(takes(choice, text));
  CHECK(choice.is_closed(tokenizer.encode("none")));
  CHECK_FALSE(choice.is_closed(tokenizer.encode("no")));
  CHECK_REFUSED(Constraint::one_of({}, tokenizer), "choice");
}

}  // namespace
}  // namespace reel::test
