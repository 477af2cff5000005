#include <algorithm>
#include <utility>

#include "core/require.hpp"
#include "text/templates/syntax.hpp"

namespace reel::detail::jinja {
namespace {

/// The levels of the syntax that are open at once, through macros too.
constexpr int deepest_render = 400;
/// What a step costs, where a byte costs 1.
constexpr std::size_t step_units = 16;

void set_member(Members& members, const Value& key, Value value) {
  for (auto& member : members) {
    if (!equal(member.first, key)) continue;
    member.second = std::move(value);
    return;
  }
  members.emplace_back(key, std::move(value));
}

class Renderer {
 public:
  using Kind = Node::Kind;

  explicit Renderer(const Members& variables) : globals_{variables, nullptr} {
    set_member(globals_.variables, text_value("namespace"),
               Function([this](const Arguments& a) { return make_namespace(a); }));
  }
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;
  /// A namespace may hold itself, or a long chain of others.
  ~Renderer() {
    for (const Value& space : spaces_) space.members().clear();
  }

  Text run(const Node& body) {
    try {
      Text out;
      write(body, globals_, out);
      return out;
    } catch (const Error& error) {
      refuse("line {}: {}", line_, error.reason());
    }
  }

 private:
  /// A turn of a loop and a call of a macro each have variables of their own.
  struct Scope {
    Members variables;
    const Scope* outer;
  };

  enum class Flow { on, leave, skip };

  struct Level {
    Level(Renderer& renderer, const Node& node) : depth(renderer.depth_) {
      renderer.line_ = node.line;
      spend(step_units);
      require(depth < deepest_render, "it is nested over the limit of {} levels", deepest_render);
      ++depth;
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth; }

    int& depth;
  };

  Value make_namespace(const Arguments& a) {
    Members members = a.given.empty() ? Members() : a.given[0].members();
    for (const auto& [name, value] : a.named) set_member(members, text_value(name), value);
    return spaces_.emplace_back(std::move(members), Value::Kind::space);
  }

  /// Returns the result whose condition holds, or null.
  const Node* chosen(const Node& node, Scope& scope) {
    for (std::size_t i = 0; i < node.parts.size(); i += 2) {
      if (i + 1 == node.parts.size()) return &node.parts[i];
      if (evaluate(node.parts[i], scope).is_true()) return &node.parts[i + 1];
    }
    return nullptr;
  }

  Flow write(const Node& node, Scope& scope, Text& out) {
    const Level level(*this, node);
    switch (node.kind) {
      case Kind::body:
        for (const Node& part : node.parts) {
          if (const Flow flow = write(part, scope, out); flow != Flow::on) return flow;
        }
        break;
      case Kind::conditional:
        if (const Node* result = chosen(node, scope)) return write(*result, scope, out);
        break;
      case Kind::loop: return write_loop(node, scope, out);
      case Kind::assignment: assign(node.parts[0], evaluate(node.parts[1], scope), scope); break;
      case Kind::macro: define(node, scope); break;
      case Kind::leave: return Flow::leave;
      case Kind::skip: return Flow::skip;
      default: out += to_text(evaluate(node, scope));
    }
    return Flow::on;
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == Kind::name) return set_member(scope.variables, target.value, value);
    if (target.kind == Kind::attribute) {
      const Value space = evaluate(target.parts[0], scope);
      require(space.is(Value::Kind::space),
              "only a namespace's members can be set, not those of {}", space.description());
      return set_member(space.members(), text_value(target.name), value);
    }
    require(target.kind == Kind::tuple, "only names can be set");
    const List items = items_of(value);
    require(items.size() == target.parts.size(), "{} values do not go into {} names", items.size(),
            target.parts.size());
    for (std::size_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i], scope);
  }

  static Value loop_facts(const List& items, Dim index, List& keys) {
    const Dim length = std::ssize(items);
    if (keys.empty()) {
      for (const char* key : {"index0", "index", "first", "last", "length", "revindex0", "revindex",
                              "previtem", "nextitem"}) {
        keys.push_back(text_value(key));
      }
    }
    const List values{index,
                      index + 1,
                      index == 0,
                      index == length - 1,
                      length,
                      length - index - 1,
                      length - index,
                      index > 0 ? items[index - 1] : Value(),
                      index + 1 < length ? items[index + 1] : Value()};
    Members facts;
    for (std::size_t i = 0; i < keys.size(); ++i) facts.emplace_back(keys[i], values[i]);
    return facts;
  }

  Flow write_loop(const Node& node, Scope& scope, Text& out) {
    List items = items_of(evaluate(node.parts[1], scope));
    if (node.parts[2].kind != Kind::constant || !node.parts[2].value.is_true()) {
      std::erase_if(items, [&](const Value& item) {
        Scope own{{}, &scope};
        assign(node.parts[0], item, own);
        return !evaluate(node.parts[2], own).is_true();
      });
    }
    for (Dim index = 0; index < std::ssize(items); ++index) {
      Scope turn{{{loop_name_, loop_facts(items, index, loop_keys_)}}, &scope};
      assign(node.parts[0], items[index], turn);
      if (write(node.parts[3], turn, out) == Flow::leave) break;
    }
    Scope otherwise{{}, &scope};
    return items.empty() ? write(node.parts[4], otherwise, out) : Flow::on;
  }

  /// A macro sees the variables of the template's top level, which outlive it.
  void define(const Node& macro, Scope& scope) {
    require(&scope == &globals_, "reel lacks macros within a loop or another macro");
    set_member(
        scope.variables, text_value(macro.name), Function([this, &macro](const Arguments& a) {
          require(a.given.size() < macro.parts.size(), "the macro '{:.40}' has too many arguments",
                  macro.name);
          for (const auto& argument : a.named) {
            require(std::ranges::count(macro.parts, argument.first, &Node::name) > 0,
                    "the macro '{:.40}' has no parameter '{:.40}'", macro.name, argument.first);
          }
          Scope own{{}, &globals_};
          for (std::size_t i = 1; i < macro.parts.size(); ++i) {
            const Node& parameter = macro.parts[i];
            const Value given = a.get(i - 1, parameter.name, evaluate(parameter.parts[0], own));
            own.variables.emplace_back(text_value(parameter.name), given);
          }
          return evaluate(macro.parts[0], own);
        }));
  }

  static Value variable(const Node& node, const Scope& scope) {
    for (const Scope* at = &scope; at != nullptr; at = at->outer) {
      spend(at->variables.size());
      for (const auto& [key, value] : at->variables) {
        if (key.text().bytes == node.name) return value;
      }
    }
    return Value::missing(node.name);
  }

  Arguments arguments_of(const Node& call, Scope& scope) {
    Arguments arguments;
    for (std::size_t i = 1; i < call.parts.size(); ++i) {
      const Node& part = call.parts[i];
      if (part.kind == Kind::named)
        arguments.named.emplace_back(part.name, evaluate(part.parts[0], scope));
      if (part.kind != Kind::named) arguments.given.push_back(evaluate(part, scope));
    }
    return arguments;
  }

  List values_of(const Node& node, Scope& scope) {
    List values;
    values.reserve(node.parts.size());
    for (const Node& part : node.parts) values.push_back(evaluate(part, scope));
    return values;
  }

  Value compare(const Node& node, Scope& scope) {
    Value left = evaluate(node.parts[0], scope);
    for (std::size_t i = 1; i < node.parts.size(); ++i) {
      const Node& step = node.parts[i];
      const Value right = evaluate(step.parts[0], scope);
      if (step.filter(left, one_argument(right)).is_true() == (step.name == "not")) return false;
      left = right;
    }
    return true;
  }

  /// The kinds that take the values of all their parts.
  static Value combine(const Node& node, List parts) {
    switch (node.kind) {
      case Kind::list: return parts;
      case Kind::tuple: return {std::move(parts), Value::Kind::tuple};
      case Kind::attribute: return look_into(parts[0], node.value, true);
      case Kind::element: return look_into(parts[0], parts[1], false);
      case Kind::slice: return slice_of(parts[0], parts[1], parts[2], parts[3]);
      case Kind::operation: return operate(node.name, parts[0], parts[1]);
      case Kind::negation: return !parts[0].is_true();
      default: break;
    }
    Members members;
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2)
      set_member(members, parts[i], parts[i + 1]);
    return members;
  }

  Value apply(const Node& node, Scope& scope) {
    const Value first = evaluate(node.parts[0], scope);
    const Arguments arguments = arguments_of(node, scope);
    line_ = node.line;
    if (node.kind == Kind::call) return first.function()(arguments);
    require(node.filter != nullptr, "reel lacks the {}", node.name);
    return node.filter(first, arguments);
  }

  Value evaluate(const Node& node, Scope& scope) {
    const Level level(*this, node);
    switch (node.kind) {
      case Kind::constant: return node.value;
      case Kind::name: return variable(node, scope);
      case Kind::call:
      case Kind::filter: return apply(node, scope);
      case Kind::comparison: return compare(node, scope);
      case Kind::both:
      case Kind::either: {
        const Value first = evaluate(node.parts[0], scope);
        return first.is_true() == (node.kind == Kind::either) ? first
                                                              : evaluate(node.parts[1], scope);
      }
      case Kind::conditional: {
        const Node* result = chosen(node, scope);
        return result != nullptr ? evaluate(*result, scope) : Value();
      }
      case Kind::body: {
        Text out;
        Scope own{{}, &scope};
        require(write(node, own, out) == Flow::on,
                "reel lacks a loop's controls within a set block");
        return out;
      }
      default: return combine(node, values_of(node, scope));
    }
  }

  Scope globals_;
  List spaces_;
  Value loop_name_ = text_value("loop");
  List loop_keys_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Text render(const Node& body, const Members& variables) { return Renderer(variables).run(body); }

}  // namespace reel::detail::jinja
