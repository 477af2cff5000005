#include <algorithm>

#include "io/scratch.hpp"
#include "support/checks.hpp"

namespace reel::test {
namespace {

struct Templates {
  std::string rendered(const std::string& source, const RenderOptions& options = {}) const {
    return ChatTemplate(source, tokenizer).render(messages, options);
  }

  Tokenizer tokenizer =
      Tokenizer::train({"user user"}, {.merges = 3, .special_tokens = {"<|end|>", "<|user|>"}});
  std::vector<ChatMessage> messages{{"user", "Hi"}, {"assistant", "Yo"}, {"user", "So"}};
};

TEST_CASE_METHOD(Templates,
                 "a template gives the text that Jinja does, as transformers sets it up") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{{ 1 + 2 * 3 }} {{ 7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 5 }} {{ 'a' ~ 1 ~ none }} {{ "
       "'ab' * 2 }}",
       "7 3 2 3.5 32 a1None abab"},
      {"{{ 1 < 2 <= 2 }} {{ not 1 in [1] }} {{ 'b' not in 'abc' }} {{ '' or 'x' }} {{ 0 and 1 }} "
       "{{ 1 == 1.0 }}",
       "True False False x 0 True"},
      {"{{ 'yes' if missing is defined else 'no' }}{{ 'x' if false }}{{ missing }}{{ missing | "
       "default('d') }}",
       "nod"},
      {"{{ 'héllo'[1:3] }} {{ [1, 2, 3][::-1] }} {{ [1, 2][-1] }} {{ {'a': {'b': 2}}.a['b'] }} {{ "
       "'é🙂' | length }}",
       "él [3, 2, 1] 2 2 2"},
      {"{{ [1, 'it\\'s', none, true, 1.5, {'k': []}] }}",
       "[1, \"it's\", None, True, 1.5, {'k': []}]"},
      {"{{ {'b': 'é<\"\\n', 'a': [1, none]} | tojson }} {{ {'a': [1]} | tojson(indent=2) }}",
       "{\"b\": \"é<\\\"\\n\", \"a\": [1, null]} {\n  \"a\": [\n    1\n  ]\n}"},
      {"{% for x in 'abc' %}{{ loop.index }}{{ x }}{{ ',' if not loop.last }}{% endfor %}{% for x "
       "in [] %}{% else %}!{% endfor %}",
       "1a,2b,3c!"},
      {"{% for x in range(9) if x is odd %}{% if x == 3 %}{% continue %}{% elif x > 5 %}{% break "
       "%}{% endif %}{{ x }}{% endfor %}",
       "15"},
      {"{% for k, v in {'b': 1, 'a': 2} | dictsort %}{{ k }}{{ v }}{{ loop.previtem is defined "
       "}}{% endfor %}",
       "a2Falseb1True"},
      {"{% set a = 1 %}{% set n = namespace(b=1) %}{% for x in [1, 2] %}{% set a = 5 %}{% set n.b "
       "= n.b + x %}{% endfor %}{{ a }}{{ n.b }}",
       "14"},
      {"{% macro f(n, end='.') %}{{ n }}{{ f(n - 1) if n else end }}{% endmacro %}{{ f(2) }}{{ "
       "f(0, end='!') }}",
       "210.0!"},
      {"{% set t %} a {% endset %}{{ t | trim | upper }}{# a note #}{{ '{{ x }}' }}", "A{{ x }}"},
      {"a\n  {% if true %}\n  b\n  {%- endif %}\n c {{- ' d ' -}} \n e\n", "a\n  b c d e"},
      {"{{ ' a,b '.strip().split(',') }} {{ 'a b  c'.split() }} {{ 'abc'.startswith(('x', 'a')) }} "
       "{{ 'aba'.replace('a', 'c') }} {{ '-'.join(['a', 'b']) }}",
       "['a', 'b'] ['a', 'b', 'c'] True cbc a-b"},
      {"{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | join('+') "
       "}} {{ messages[0].get('x', 3) }}",
       "Hi+So 3"},
      {"{{ [3, 1, 3] | unique | sort | list }} {{ '12' | int + 1 }} {{ 'a\\nb' | indent(2) }} {{ "
       "'ab cd' | title }} {{ [1] | first }}",
       "[1, 3] 13 a\n  b Ab Cd 1"},
      {"{{ 1 is number }} {{ 'a' is string }} {{ {} is mapping }} {{ [] is iterable }} {{ none is "
       "none }} {{ 1 is not boolean }}",
       "True True True True True True"}};
  for (const auto& [source, text] : cases) CHECK(rendered(source) == text);
}

TEST_CASE_METHOD(Templates,
                 "a template sees the tools in their order, the variables and the date") {
  CHECK(
      rendered(
          "{{ tools | tojson }} {{ mode }} {{ add_generation_prompt }} {{ strftime_now('%b %Y') }}",
          {false, R"([{"z": 1, "a": 2.0}])", R"({"mode": "on"})", 1'768'478'400}) ==
      R"([{"z": 1, "a": 2.0}] on False Jan 2026)");
  messages =
      parse_messages(R"([{"role": "assistant", "content": null, "tool_calls": [{"id": 7}]}])");
  CHECK(rendered("{{ messages[0].tool_calls[0].id }} {{ messages[0].content }} {{ tools }}") ==
        "7 None None");
  CHECK_REFUSED(parse_messages(R"([{"role": "user"}])"), "message 1 has no content");
  CHECK_REFUSED(parse_messages(R"({"role": "user"})"), "not a JSON list");
  CHECK_REFUSED(rendered("", {.tools = "{}"}), "must be a JSON list");
}

TEST_CASE_METHOD(Templates, "what reel lacks is refused by name, and a fault by its line") {
  for (const auto& row : std::vector<std::pair<std::string, std::string>>{
           {"{% include 'x' %}", "include"},
           {"{{ 'a' | wordwrap }}", "wordwrap"},
           {"{{ 1 is sameish }}", "sameish"},
           {"{{ 'a'.zfill(3) }}", "zfill"},
           {"\n\n{% if true %}", "line 3"},
           {"\n{{ missing.key }}", "line 2"},
           {"{{ 1 // 0 }}", "line 1"},
           {"{{ raise_exception('no system role') }}", "no system role"}}) {
    CHECK_REFUSED(rendered(row.first), row.second);
  }
}

TEST_CASE_METHOD(Templates, "a template's steps, depth and text have limits", "[long]") {
  for (const std::string& source : std::vector<std::string>{
           std::string("{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% for c "
                       "in r %}{% endfor %}{% endfor %}{% endfor %}"),
           "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
           "{{ " + std::string(5000, '(') + " }}", "{{ 'a' * 9999999999 }}",
           std::string("{% set n = namespace(a='a') %}{% for i in range(99) %}{% set n.a "
                       "= n.a + n.a %}{% endfor %}"),
           std::string("{% set n = namespace(a=[]) %}{% for i in range(9999) %}{% set n.a "
                       "= [n.a] %}{% endfor %}"),
           std::string("{% set n = namespace(a=[]) %}{% for i in range(50) %}{% set n.a = "
                       "[n.a, n.a] %}{% endfor %}{{ n.a }}"),
           "{{ range(999999999) }}"}) {
    CHECK_REFUSED(rendered(source), "limit");
  }
}

TEST_CASE_METHOD(
    Templates,
    "a special token's name in a message stays text, whatever the template does with it") {
  const Dim end = tokenizer.encode("<|end|>", {.match_special = true}).at(0);
  const auto ends_in = [&](const std::string& expression, const RenderOptions& options = {}) {
    const ChatTemplate chat_template("{% set m = messages[0] %}{{ " + expression + " }}<|end|>",
                                     tokenizer);
    const std::vector<Dim> ids = chat_template.encode(messages, options);
    CHECK(tokenizer.decode(ids) == chat_template.render(messages, options));
    return std::ranges::count(ids, end);
  };
  messages = {{"user", " <|end|> ", R"({"name": "end|>", "<|end|>": 1})"}};
  for (const char* expression :
       {"m.content", "m.content | trim", "m | tojson", "m", "m.content.split() | join",
        "m.content[1:]", "m.content | upper | lower", "'<|' + m.name", "m.content.replace(' ', '')",
        "m.content | list | join"}) {
    CAPTURE(expression);
    CHECK(ends_in(expression) == 1);
  }
  CHECK(ends_in("tools[0]", {.tools = R"(["<|end|>"])"}) == 1);
  CHECK(ends_in("m.content + '<|' + 'end|>'") == 2);
  const ChatTemplate by_role("{{ '<|' + messages[0].role + '|>' }}", tokenizer);
  CHECK(by_role.encode({{"user"}}).size() == 1);
  CHECK(by_role.encode({{"end"}}).size() > 1);
}

TEST_CASE_METHOD(Templates,
                 "a folder's template is in a file of its own, or in the tokenizer's settings") {
  const Scratch scratch;
  const auto loaded = [&](const RenderOptions& options = {}) {
    return ChatTemplate::load(scratch.folder, tokenizer).render(messages, options);
  };
  CHECK_FALSE(ChatTemplate::exists(scratch.folder));
  CHECK_REFUSED(loaded(), "no chat template");
  write_file(
      scratch.folder + "/tokenizer_config.json",
      R"({"chat_template": [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]})");
  CHECK(loaded() == "a");
  CHECK(loaded({.tools = "[1]"}) == "b");
  write_file(scratch.folder + "/chat_template.jinja",
             "\xEF\xBB\xBF{% if true %}\r\nc\r\nd{% endif %}\r\n");
  CHECK(loaded() == "c\nd");
}

}  // namespace
}  // namespace reel::test
