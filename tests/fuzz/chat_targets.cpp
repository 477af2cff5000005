#include <nlohmann/json.hpp>

#include "reel/reel.hpp"
#include "targets.hpp"

namespace reel::fuzz {
namespace {

const Tokenizer& chat_tokenizer() {
  static const Tokenizer tokenizer =
      Tokenizer::train({R"({"a": [12, "é"]})"}, {.merges = 6, .special_tokens = {"<e>"}});
  return tokenizer;
}

std::vector<Files> template_seeds(const std::string& /*scratch*/) {
  std::vector<Files> seeds;
  for (const char* source :
       {"{{ {'b': 'é<\"\\n', 'a': [1, none]} | tojson }} {{ {'a': [1]} | tojson(indent=2) }}",
        "{% for x in 'abc' %}{{ loop.index }}{{ x }}{{ ',' if not loop.last }}{% endfor %}{% for x "
        "in [] %}{% else %}!{% endfor %}",
        "{% for x in range(9) if x is odd %}{% if x == 3 %}{% continue %}{% elif x > 5 %}{% break "
        "%}{% endif %}{{ x }}{% endfor %}",
        "{% for k, v in {'b': 1, 'a': 2} | dictsort %}{{ k }}{{ v }}{{ loop.previtem is defined "
        "}}{% endfor %}",
        "{% set a = 1 %}{% set n = namespace(b=1) %}{% for x in [1, 2] %}{% set a = 5 %}{% set n.b "
        "= n.b + x %}{% endfor %}{{ a }}{{ n.b }}",
        "{% macro f(n, end='.') %}{{ n }}{{ f(n - 1) if n else end }}{% endmacro %}{{ f(2) }}{{ "
        "f(0, end='!') }}",
        "{% set t %} a {% endset %}{{ t | trim | upper }}{# a note #}{{ '{{ x }}' }}",
        "a\n  {% if true %}\n  b\n  {%- endif %}\n c {{- ' d ' -}} \n e\n",
        "{{ ' a,b '.strip().split(',') }} {{ 'a b  c'.split() }} {{ 'abc'.startswith(('x', 'a')) "
        "}} {{ 'aba'.replace('a', 'c') }} {{ '-'.join(['a', 'b']) }}",
        "{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | "
        "join('+') }} {{ messages[0].get('x', 3) }}",
        "{{ [3, 1, 3] | unique | sort | list }} {{ '12' | int + 1 }} {{ 'a\\nb' | indent(2) }} {{ "
        "'ab cd' | title }} {{ [1] | first }}"}) {
    seeds.push_back(
        {{"template", source},
         {"messages", R"([{"role": "user", "content": "é <e>", "calls": [{"n": 1.5}, null]}])"}});
  }
  return seeds;
}

void render_template(const std::string& folder) {
  Files files = read_folder(folder);
  const ChatTemplate chat_template(files["template"], chat_tokenizer());
  const std::vector<ChatMessage> messages = parse_messages(files["messages"]);
  const std::string text = chat_template.render(messages, {.time = 0});
  insist(chat_tokenizer().decode(chat_template.encode(messages, {.time = 0})) == text,
         "the tokens spell the text");
}

std::vector<Files> schema_seeds(const std::string& /*scratch*/) {
  std::vector<Files> seeds;
  for (
      const char* schema :
      {R"({"type": "object", "properties": {"a": {"type": "string", "minLength": 1, "maxLength": 3}, "b": {}}, "required": ["a"]})",
       R"({"type": "array", "prefixItems": [{"enum": [1, "a", [null]]}], "items": {"const": true}, "minItems": 1, "maxItems": 3})",
       R"({"anyOf": [{"type": "number", "minimum": -1.5, "exclusiveMaximum": 20}, {"items": {"$ref": "#"}}]})",
       R"({"$defs": {"a": {"type": ["integer", "null"], "maximum": 99}}, "additionalProperties": {"allOf": [{"$ref": "#/$defs/a"}]}})"}) {
    seeds.push_back({{"schema", schema}});
  }
  return seeds;
}

void follow_schema(const std::string& folder) {
  const Tokenizer& tokenizer = chat_tokenizer();
  const Constraint constraint = Constraint::json_schema(read_folder(folder)["schema"], tokenizer);
  const std::vector<Dim> end = tokenizer.encode("<e>", {.match_special = true});
  std::vector<Dim> tokens;
  for (Dim step = 0; step < 60; ++step) {
    const Tensor allowed = constraint.allowed(tokens, tokenizer.size(), end);
    insist(any(allowed).item<bool>(), "some token may always follow");
    const Dim token =
        argmax(where(allowed, uniform(Key(step), allowed.shape()), -1), 0).item<Dim>();
    if (token == end[0])
      return insist(nlohmann::json::accept(tokenizer.decode(tokens)), "a finished text is JSON");
    tokens.push_back(token);
  }
}

}  // namespace

std::vector<Target> chat_targets() {
  return {{"template", template_seeds, render_template}, {"schema", schema_seeds, follow_schema}};
}

}  // namespace reel::fuzz
