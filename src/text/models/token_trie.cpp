#include "text/models/token_trie.hpp"

#include <algorithm>
#include <deque>
#include <span>

#include "core/require.hpp"

namespace reel::detail {

TokenTrie::TokenTrie(const Vocabulary& vocabulary, const std::string& path) : labels_(1, '\0') {
  /// What is left of a token below some node.
  using Rest = std::pair<std::string_view, TokenId>;
  std::vector<Rest> tokens;
  tokens.reserve(vocabulary.count());
  vocabulary.for_each([&](std::string_view text, TokenId id) {
    require(text.size() <= longest_token, "'{}' has a token over the limit of {} bytes", path,
            longest_token);
    if (!text.empty()) tokens.emplace_back(text, id);
  });
  std::sort(tokens.begin(), tokens.end());

  // The tokens that pass through each node that is yet to be written.
  std::deque<std::span<Rest>> waiting(1, tokens);
  for (; !waiting.empty(); waiting.pop_front()) {
    std::span<Rest> below = waiting.front();
    Entry& entry = nodes_.emplace_back(Entry{.first_child = static_cast<Node>(labels_.size())});
    for (; !below.empty() && below[0].first.empty(); below = below.subspan(1)) {
      entry.token = below[0].second;
    }
    while (!below.empty()) {
      const char byte = below[0].first[0];
      std::size_t count = 0;
      while (count < below.size() && below[count].first[0] == byte) {
        below[count++].first.remove_prefix(1);
      }
      labels_ += byte;
      waiting.push_back(below.first(count));
      below = below.subspan(count);
    }
  }
  nodes_.push_back({.first_child = static_cast<Node>(labels_.size())});
  nodes_.shrink_to_fit();
}

std::optional<TokenTrie::Node> TokenTrie::node_of(std::string_view text) const {
  Node node = root;
  for (const char byte : text) {
    node = child(node, byte);
    if (node == root) return std::nullopt;
  }
  return node;
}

}  // namespace reel::detail
