#include "text/added_tokens.hpp"

#include <algorithm>

#include "text/unicode.hpp"

namespace reel::detail {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

}  // namespace

bool AddedTokens::add(std::string_view text, AddedToken token) {
  std::size_t node = 0;
  for (const char byte : text) {
    if (nodes_[node].bytes.find(byte) == std::string::npos) {
      if (nodes_.size() > most_bytes) return false;
      nodes_[node].bytes += byte;
      nodes_[node].children.push_back(nodes_.size());
      nodes_.emplace_back();
    }
    node = nodes_[node].children[nodes_[node].bytes.find(byte)];
  }
  nodes_[node].token = token;
  starts_token_[static_cast<unsigned char>(text[0])] = true;
  return true;
}

AddedTokens::Match AddedTokens::find(std::string_view text, std::size_t from) const {
  Match longest;
  if (nodes_.size() == 1) return longest;
  for (std::size_t start = from; start < text.size() && longest.token == nullptr; ++start) {
    if (!starts_token_[static_cast<unsigned char>(text[start])]) continue;
    const Node* node = nodes_.data();
    for (std::size_t place = start; place < text.size(); ++place) {
      const std::size_t child = node->bytes.find(text[place]);
      if (child == std::string::npos) break;
      node = &nodes_[node->children[child]];
      if (node->token) longest = {&*node->token, start, place + 1};
    }
  }
  return longest;
}

void AddedTokens::split(std::string_view text, FunctionRef<bool(std::string_view)> may_be_special,
                        FunctionRef<void(TokenId, std::string_view)> on_token,
                        FunctionRef<void(std::string_view)> on_text) const {
  std::size_t done = 0;
  for (Match match = find(text, 0); match.token != nullptr; match = find(text, match.end)) {
    const AddedToken& token = *match.token;
    if (token.is_special && !may_be_special(text.substr(match.start, match.end - match.start)))
      continue;
    if (token.single_word && touches_word(text.substr(0, match.start), text.substr(match.end))) {
      continue;
    }
    // A token of white space may lie in what the last one swallowed.
    if (token.lstrip && match.end <= done) continue;
    std::string_view before = text.substr(done, std::max(match.start, done) - done);
    if (token.lstrip) before = without_last_spaces(before);
    if (!before.empty()) on_text(before);
    const std::size_t start = token.lstrip ? done + before.size() : match.start;
    done = token.rstrip
               ? text.size() - without_first_spaces(text.substr(std::max(match.end, done))).size()
               : match.end;
    on_token(token.id, text.substr(start, done - start));
  }
  if (done < text.size()) on_text(text.substr(done));
}

}  // namespace reel::detail
