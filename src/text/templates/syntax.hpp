#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/templates/value.hpp"

// A Jinja template as transformers sets it up: with trim_blocks, lstrip_blocks and loop controls.
namespace reel::detail::jinja {

struct Lexeme {
  /// `output` and `block` open {{ and {%, and `close` ends either.
  enum class Kind { data, output, block, close, name, string, number, sign, end };

  Kind kind;
  std::string text;
  int line;
};

/// The last is an end.
std::vector<Lexeme> lex(std::string_view source);

/// An expression or a statement. The comments give its parts.
struct Node {
  enum class Kind {
    constant,
    name,
    list,         ///< the items
    tuple,        ///< the same
    map,          ///< keys and values in turn
    attribute,    ///< the whole
    element,      ///< the whole and the key
    slice,        ///< the whole, the start, the stop and the step
    call,         ///< the function and the arguments
    filter,       ///< the value and the arguments. A test is one too.
    named,        ///< an argument's value, or a parameter's default
    operation,    ///< two operands
    comparison,   ///< the first operand, and a filter for each further one
    both,         ///< two operands
    either,       ///< the same
    negation,     ///< one operand
    conditional,  ///< conditions and results in turn, and perhaps a last result
    body,         ///< statements or expressions, whose texts are joined
    loop,         ///< the target, the items, the condition, the body and the body for no items
    assignment,   ///< the target and the value
    macro,        ///< the body and the parameters
    leave,        ///< break
    skip,         ///< continue
  };

  Kind kind;
  int line = 0;
  /// That of a variable, a member, a sign or a filter.
  std::string name{};
  std::vector<Node> parts{};
  Value value{};
  Filter filter = nullptr;
  /// The longest way down from it.
  int height = 0;
};

/// Throws, with the line, on a fault and on a statement that reel lacks.
Node parse(std::string_view source);

/// Throws with the line, and with the template's own message if it raises one.
Text render(const Node& body, const Members& variables);

}  // namespace reel::detail::jinja
