#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reel/tensor.hpp"
#include "reel/text/tokenizer.hpp"

namespace reel {

/// The texts that a model may write, as the tokens that may come next (constrained decoding). It
/// remembers what it has worked out, and is cheap to copy and safe to use from several threads.
class Constraint {
 public:
  /// JSON that is valid under a JSON Schema, with an object's keys in the schema's order. Throws,
  /// naming it, on a keyword that constrains and that reel does not follow.
  static Constraint json_schema(std::string_view schema, const Tokenizer& tokenizer,
                                Where where = {});
  /// One of these texts.
  static Constraint one_of(const std::vector<std::string>& choices, const Tokenizer& tokenizer,
                           Where where = {});

  // A move is a copy.
  Constraint(const Constraint&) = default;
  Constraint& operator=(const Constraint&) = default;

  /// bool [vocab], which must not be written to: the tokens that may follow `tokens`. The end
  /// tokens are among them just if the text is complete, and no other special token ever is. The
  /// text may start with one more space.
  Tensor allowed(std::span<const Dim> tokens, Dim vocab, std::span<const Dim> end_tokens,
                 Where where = {}) const;
  /// Whether the text is complete, and nothing more could follow.
  bool is_closed(std::span<const Dim> tokens) const;

 private:
  class State;
  explicit Constraint(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace reel
