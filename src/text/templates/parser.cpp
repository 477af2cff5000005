#include <algorithm>
#include <charconv>
#include <utility>

#include "core/require.hpp"
#include "text/templates/syntax.hpp"

namespace reel::detail::jinja {
namespace {

/// Parsing, rendering and freeing all recurse.
constexpr int deepest_syntax = 60;
constexpr int tallest_syntax = 250;

class Parser {
 public:
  using Kind = Node::Kind;
  using Word = Lexeme::Kind;
  using Words = std::initializer_list<std::string_view>;

  explicit Parser(std::string_view source) : lexemes_(lex(source)) {}

  /// The statements up to a block that starts with one of `ends`, whose name is next.
  Node body(Words ends) {
    const Deeper deeper(*this);
    Node all = make(Kind::body);
    while (next().kind != Word::end) {
      const Lexeme& first = take();
      if (first.kind == Word::data) {
        add(all, constant(text_value(first.text)));
      } else if (first.kind == Word::output) {
        add(all, tuple(&Parser::expression));
        close();
      } else if (is_next(ends)) {
        return all;
      } else {
        add(all, statement());
      }
    }
    if (ends.size() > 0) fault(fmt::format("'{}'", *std::prev(ends.end())));
    return all;
  }

 private:
  struct Deeper {
    explicit Deeper(Parser& parser) : depth(parser.depth_) {
      require(++depth <= deepest_syntax, "line {}: it is nested over the limit of {} levels",
              parser.next().line, deepest_syntax);
    }
    Deeper(const Deeper&) = delete;
    Deeper& operator=(const Deeper&) = delete;
    ~Deeper() { --depth; }

    int& depth;
  };

  const Lexeme& next(std::size_t ahead = 0) const {
    return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
  }
  const Lexeme& take() { return lexemes_[std::min(at_++, lexemes_.size() - 1)]; }

  bool is_next(Words words, std::size_t ahead = 0) const {
    const Lexeme& word = next(ahead);
    return (word.kind == Word::name || word.kind == Word::sign) &&
           std::ranges::count(words, word.text) > 0;
  }
  bool accept(std::string_view word) { return is_next({word}) && (++at_, true); }

  [[noreturn]] void fault(const std::string& wanted) const {
    const std::string found =
        next().kind == Word::end ? "the end" : fmt::format("'{:.40}'", next().text);
    refuse("line {}: {} should come, not {}", next().line, wanted, found);
  }
  void expect(std::string_view word) {
    if (!accept(word)) fault(fmt::format("'{}'", word));
  }
  void close() {
    // Jinja lets a statement end as in Python.
    accept(":");
    if (next().kind != Word::close) fault("the tag's end");
    ++at_;
  }
  std::string name() {
    if (next().kind != Word::name) fault("a name");
    return take().text;
  }

  static void add(Node& whole, Node part) {
    whole.height = std::max(whole.height, part.height + 1);
    require(whole.height <= tallest_syntax, "line {}: an expression is over the limit of {} steps",
            part.line, tallest_syntax);
    whole.parts.push_back(std::move(part));
  }
  template <class... Parts>
  Node make(Kind kind, std::string name = "", Parts&&... parts) const {
    Node node{kind, next().line, std::move(name)};
    (add(node, std::forward<Parts>(parts)), ...);
    return node;
  }
  Node constant(Value value) const {
    return {Kind::constant, next().line, "", {}, std::move(value)};
  }

  /// A body, and then the block that ends it.
  Node closed_body(std::string_view end) {
    close();
    Node all = body({end});
    expect(end);
    close();
    return all;
  }

  Node statement() {
    const int line = next().line;
    const std::string word = name();
    if (word == "if") return if_statement();
    if (word == "for") return for_statement();
    if (word == "set") return set_statement();
    if (word == "macro") return macro_statement();
    if (word == "generation") return closed_body("endgeneration");
    if (word == "break" || word == "continue") {
      require(loops_ > 0, "line {}: '{}' is in no loop", line, word);
      close();
      return make(word == "break" ? Kind::leave : Kind::skip);
    }
    require(!word.starts_with("end") && word != "else" && word != "elif",
            "line {}: '{:.40}' has no start here", line, word);
    refuse("line {}: reel lacks the statement '{:.40}'", line, word);
  }

  Node if_statement() {
    Node node = make(Kind::conditional);
    for (bool has_more = true; has_more; has_more = accept("elif")) {
      add(node, tuple(&Parser::expression));
      close();
      add(node, body({"elif", "else", "endif"}));
    }
    if (accept("else")) return add(node, closed_body("endif")), node;
    expect("endif");
    close();
    return node;
  }

  Node for_statement() {
    Node node = make(Kind::loop);
    add(node, tuple(&Parser::primary));
    expect("in");
    add(node, tuple(&Parser::disjunction));
    add(node, accept("if") ? expression() : constant(true));
    require(!is_next({"recursive"}), "line {}: reel lacks recursive loops", next().line);
    close();
    ++loops_;
    add(node, body({"else", "endfor"}));
    --loops_;
    if (accept("else")) return add(node, closed_body("endfor")), node;
    expect("endfor");
    close();
    add(node, make(Kind::body));
    return node;
  }

  Node set_statement() {
    Node target = tuple(&Parser::primary);
    if (accept(".")) target = make(Kind::attribute, name(), std::move(target));
    if (!accept("=")) return make(Kind::assignment, "", std::move(target), closed_body("endset"));
    Node node = make(Kind::assignment, "", std::move(target), tuple(&Parser::expression));
    close();
    return node;
  }

  Node macro_statement() {
    Node node = make(Kind::macro, name());
    std::vector<Node> parameters;
    expect("(");
    for_each_item(")", [&] {
      const std::string parameter = name();
      parameters.push_back(make(Kind::named, parameter,
                                accept("=") ? expression() : constant(Value::missing(parameter))));
    });
    const int outer_loops = std::exchange(loops_, 0);
    add(node, closed_body("endmacro"));
    loops_ = outer_loops;
    for (Node& parameter : parameters) add(node, std::move(parameter));
    return node;
  }

  void for_each_item(std::string_view end, const std::function<void()>& item) {
    while (!accept(end)) {
      item();
      if (!is_next({end})) expect(",");
    }
  }

  /// One item, or several with commas between them.
  Node tuple(Node (Parser::*item)()) {
    Node first = (this->*item)();
    if (!is_next({","})) return first;
    Node all = make(Kind::tuple, "", std::move(first));
    while (accept(",") && next().kind != Word::close && !is_next({")", "in"}))
      add(all, (this->*item)());
    return all;
  }

  Node expression() {
    const Deeper deeper(*this);
    Node node = disjunction();
    while (accept("if")) {
      node = make(Kind::conditional, "", disjunction(), std::move(node));
      if (accept("else")) add(node, expression());
    }
    return node;
  }

  Node chain(Kind kind, Words signs, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (is_next(signs)) {
      const std::string sign = take().text;
      node = make(kind, sign, std::move(node), (this->*operand)());
    }
    return node;
  }

  Node disjunction() { return chain(Kind::either, {"or"}, &Parser::conjunction); }
  Node conjunction() { return chain(Kind::both, {"and"}, &Parser::negation); }
  Node sum() { return chain(Kind::operation, {"+", "-"}, &Parser::joining); }
  Node joining() { return chain(Kind::operation, {"~"}, &Parser::product); }
  Node product() { return chain(Kind::operation, {"*", "/", "//", "%"}, &Parser::power); }
  Node power() { return chain(Kind::operation, {"**"}, &Parser::filtered); }

  Node negation() {
    if (!accept("not")) return comparison();
    const Deeper deeper(*this);
    return make(Kind::negation, "", negation());
  }

  Node comparison() {
    Node node = make(Kind::comparison, "", sum());
    while (is_next({"==", "!=", "<", ">", "<=", ">=", "in"}) ||
           (is_next({"not"}) && is_next({"in"}, 1))) {
      const bool is_negated = accept("not");
      const Filter test = find_test(take().text);
      add(node, make(Kind::filter, is_negated ? "not" : "", sum()));
      node.parts.back().filter = test;
    }
    return node.parts.size() == 1 ? std::move(node.parts[0]) : std::move(node);
  }

  void add_arguments(Node& call) {
    for_each_item(")", [&] {
      require(!is_next({"*", "**"}), "line {}: reel lacks the unpacking of arguments", next().line);
      if (next().kind != Word::name || !is_next({"="}, 1)) return add(call, expression());
      const std::string parameter = name();
      expect("=");
      add(call, make(Kind::named, parameter, expression()));
    });
  }

  /// As in Jinja, a filter or a test that is missing is a fault only where it is reached.
  Node filtered() {
    Node node = signed_value();
    while (is_next({"|", "is"})) {
      const bool is_test = take().text == "is";
      const bool is_negated = is_test && accept("not");
      const std::string word = name();
      node = make(Kind::filter, fmt::format("{} '{:.40}'", is_test ? "test" : "filter", word),
                  std::move(node));
      node.filter = is_test ? find_test(word) : find_filter(word);
      const bool has_operand =
          next().kind == Word::string || next().kind == Word::number || is_next({"[", "{"}) ||
          (next().kind == Word::name && !is_next({"and", "or", "else", "if", "is", "in", "not"}));
      if (accept("(")) {
        add_arguments(node);
      } else if (is_test && has_operand) {
        add(node, postfix());
      }
      if (is_negated) node = make(Kind::negation, "", std::move(node));
    }
    return node;
  }

  Node signed_value() {
    if (!is_next({"-", "+"})) return postfix();
    const Deeper deeper(*this);
    const std::string sign = take().text;
    return make(Kind::operation, sign, constant(Dim{0}), signed_value());
  }

  Node postfix() {
    Node node = primary();
    while (is_next({".", "[", "("})) {
      const std::string sign = take().text;
      if (sign == "[") {
        node = subscript(std::move(node));
      } else if (sign == "(") {
        node = make(Kind::call, "", std::move(node));
        add_arguments(node);
      } else if (next().kind == Word::number) {
        node = make(Kind::element, "", std::move(node), primary());
      } else {
        node = make(Kind::attribute, name(), std::move(node));
        node.value = text_value(node.name);
      }
    }
    return node;
  }

  Node subscript(Node whole) {
    const auto bound = [&] { return is_next({":", "]"}) ? constant(nullptr) : expression(); };
    Node node = make(Kind::element, "", std::move(whole), bound());
    if (accept(":")) {
      node.kind = Kind::slice;
      add(node, bound());
      add(node, accept(":") ? bound() : constant(nullptr));
    }
    expect("]");
    return node;
  }

  Node number() {
    const std::string& digits = next().text;
    const char* end = digits.data() + digits.size();
    Dim whole = 0;
    double real = 0;
    const auto as_whole = std::from_chars(digits.data(), end, whole);
    if (std::from_chars(digits.data(), end, real).ptr != end) fault("a number");
    ++at_;
    return as_whole.ptr == end && as_whole.ec == std::errc() ? constant(whole) : constant(real);
  }

  Node primary() {
    if (next().kind == Word::number) return number();
    if (next().kind == Word::string) {
      std::string text;
      while (next().kind == Word::string) text += take().text;
      return constant(text_value(text));
    }
    if (is_next({"true", "True", "false", "False"})) return constant(take().text.ends_with("rue"));
    if (accept("none") || accept("None")) return constant(nullptr);
    if (next().kind == Word::name) {
      Node node = make(Kind::name, name());
      node.value = text_value(node.name);
      return node;
    }
    if (accept("(")) {
      if (accept(")")) return make(Kind::tuple);
      Node node = tuple(&Parser::expression);
      expect(")");
      return node;
    }
    if (!is_next({"[", "{"})) fault("a value");
    const bool is_map = take().text == "{";
    Node node = make(is_map ? Kind::map : Kind::list);
    for_each_item(is_map ? "}" : "]", [&] {
      add(node, expression());
      if (is_map) expect(":"), add(node, expression());
    });
    return node;
  }

  std::vector<Lexeme> lexemes_;
  std::size_t at_ = 0;
  int depth_ = 0;
  int loops_ = 0;
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).body({}); }

}  // namespace reel::detail::jinja
