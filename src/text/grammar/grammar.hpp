#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "reel/shape.hpp"

namespace reel::detail {

/// Languages of bytes, as regular expressions that may refer to each other. Matching goes by
/// Brzozowski's derivatives: what is left of a language after a byte is a language too. Equal
/// expressions are one, so they are the states of an automaton that is built as it is walked.
class Grammar {
 public:
  using Rule = std::int32_t;
  static constexpr Rule nothing = 0;
  /// The empty text alone.
  static constexpr Rule empty = 1;
  static constexpr Dim unbounded = -1;

  Grammar();

  Rule bytes(unsigned first, unsigned last);
  Rule any_of(std::string_view bytes);
  Rule text(std::string_view text);
  Rule sequence(const std::vector<Rule>& parts);
  Rule either(const std::vector<Rule>& choices);
  Rule optional(Rule rule) { return either({empty, rule}); }
  /// `rule` does not match the empty text.
  Rule repeat(Rule rule, Dim least, Dim most);
  /// A rule that `define` fills in later. It must take a byte before it comes to itself again.
  Rule declare();
  void define(Rule declared, Rule rule);

  /// What may follow a byte.
  Rule after(Rule rule, unsigned char byte);
  Rule after(Rule rule, std::string_view text);
  bool is_complete(Rule rule) const { return nodes_[rule].is_complete; }
  Dim size() const { return std::ssize(nodes_); }

 private:
  enum class Kind : std::uint8_t { nothing, empty, bytes, pair, either, repeat, declared };

  struct Node {
    Kind kind;
    bool is_complete = false;
    /// The parts. A set of bytes has its place in `sets_`, and a repeat its rule and its bounds.
    std::vector<Dim> items{};
    /// Its place in `tables_`, once it has been walked.
    std::int32_t table = -1;
  };

  Rule make(Kind kind, std::vector<Dim> items, bool is_complete);
  Rule set_of(const std::bitset<256>& bytes);
  Rule pair(Rule first, Rule second);
  Rule derive(Rule rule, unsigned char byte, int depth);

  std::vector<Node> nodes_;
  std::map<std::pair<Kind, std::vector<Dim>>, Rule> known_;
  std::vector<std::bitset<256>> sets_;
  std::unordered_map<std::bitset<256>, Rule> known_sets_;
  /// For each rule that has been walked, what follows each byte, or -1 where that is not known yet.
  std::vector<std::array<Rule, 256>> tables_;
};

}  // namespace reel::detail
