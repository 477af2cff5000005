#pragma once

#include <array>
#include <vector>

#include "core/function_ref.hpp"
#include "text/models/vocabulary.hpp"

namespace reel::detail {

struct AddedToken {
  TokenId id = 0;
  bool is_special = false;
  /// It does not match beside a letter or a digit.
  bool single_word = false;
  // It swallows the white space on that side.
  bool lstrip = false;
  bool rstrip = false;
};

/// Tokens that are found in the text before it is cut into words: the leftmost, then the longest.
class AddedTokens {
 public:
  /// Of all the tokens, with shared starts counted once.
  static constexpr std::size_t most_bytes = 2'000'000;

  /// `text` is not empty. Returns false at the limit.
  [[nodiscard]] bool add(std::string_view text, AddedToken token);

  /// Reports the tokens, with the text that each takes, and the stretches between them, in order.
  void split(std::string_view text, FunctionRef<bool(std::string_view)> may_be_special,
             FunctionRef<void(TokenId, std::string_view)> on_token,
             FunctionRef<void(std::string_view)> on_text) const;

 private:
  /// Of a trie, whose root is the first.
  struct Node {
    /// The byte that leads to each child.
    std::string bytes;
    std::vector<std::size_t> children;
    std::optional<AddedToken> token;
  };

  struct Match {
    const AddedToken* token = nullptr;
    std::size_t start = 0;
    std::size_t end = 0;
  };

  Match find(std::string_view text, std::size_t from) const;

  std::vector<Node> nodes_{1};
  std::array<bool, 256> starts_token_{};
};

}  // namespace reel::detail
