#pragma once

#include <cstring>
#include <string>

#include "text/models/vocabulary.hpp"

namespace reel::detail {

/// Finds the tokens that a text starts with, in one pass over it.
class TokenTrie {
 public:
  using Node = std::uint32_t;
  static constexpr Node root = 0;
  /// A search is no longer than this many bytes, so a word takes linear time.
  static constexpr std::size_t longest_token = 1024;

  /// Throws, naming `path`, if a token is too long.
  TokenTrie(const Vocabulary& vocabulary, const std::string& path);

  /// Where `text` leads from the root, if a token starts with it.
  std::optional<Node> node_of(std::string_view text) const;

  /// Calls `found(id, size)` for each start of `text` that completes a token from `node`, shortest
  /// first.
  template <class Found>
  void match(Node node, std::string_view text, const Found& found) const {
    for (std::size_t size = 0; size < text.size();) {
      node = child(node, text[size++]);
      if (node == root) return;
      if (nodes_[node].token != no_token) found(nodes_[node].token, size);
    }
  }

 private:
  static constexpr TokenId no_token = -1;

  struct Entry {
    /// The children end where the next node's start.
    Node first_child = 0;
    TokenId token = no_token;
  };

  /// The root, if there is no such child.
  Node child(Node node, char byte) const {
    const char* first = labels_.data() + nodes_[node].first_child;
    const std::size_t count = nodes_[node + 1].first_child - nodes_[node].first_child;
    const auto* found = static_cast<const char*>(std::memchr(first, byte, count));
    return found != nullptr ? found - labels_.data() : root;
  }

  /// In breadth-first order, so a node's children are neighbours. One more entry ends the last's.
  std::vector<Entry> nodes_;
  /// The byte that leads to each node.
  std::string labels_;
};

}  // namespace reel::detail
