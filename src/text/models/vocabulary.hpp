#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/models/hash_index.hpp"

namespace reel::detail {

using TokenId = std::int32_t;
constexpr TokenId largest_id = 1'000'000'000;

/// Lets a map of strings be searched with a view.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

template <class Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

inline std::uint64_t pair_key(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
}

/// Tokens and their ids, which may have gaps.
class Vocabulary {
 public:
  /// Returns false if the token or the id is taken.
  bool add(const std::string& text, TokenId id) {
    if (token(id) != nullptr || find(text)) return false;
    append(text, id, TextHash()(text));
    return true;
  }

  /// Gives `text` the id `end()`. If it has one already, both spell it, and `find` gives the later.
  void push_back(const std::string& text) {
    const auto earlier = place_of(text);
    if (earlier) entries_[*earlier].last_id = end_;
    // No search leads to a repeat, so any hash will do.
    append(text, end_, earlier ? end_ : TextHash()(text));
  }

  std::optional<TokenId> find(std::string_view text) const {
    const auto place = place_of(text);
    return place ? std::optional(entries_[*place].last_id) : std::nullopt;
  }

  /// Calls `visit(text, id)` for each token.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Entry& entry : entries_) visit(entry.text, entry.id);
  }

  /// Null if no token has the id. The pointer lasts until the next `add`.
  const std::string* token(std::int64_t id) const {
    const auto place = by_id_.find(id, [&](std::uint32_t i) { return entries_[i].id == id; });
    return place ? &entries_[*place].text : nullptr;
  }

  TokenId count() const { return static_cast<TokenId>(entries_.size()); }
  /// One more than the highest id.
  TokenId end() const { return end_; }

 private:
  struct Entry {
    std::string text;
    TokenId id;
    /// Of those with this text.
    TokenId last_id;
  };

  std::optional<std::uint32_t> place_of(std::string_view text) const {
    return by_text_.find(TextHash()(text),
                         [&](std::uint32_t i) { return entries_[i].text == text; });
  }

  void append(const std::string& text, TokenId id, std::uint64_t hash) {
    entries_.push_back({text, id, id});
    by_text_.push_back(hash);
    by_id_.push_back(id);
    if (id >= end_) end_ = id + 1;
  }

  std::vector<Entry> entries_;
  HashIndex by_text_;
  HashIndex by_id_;
  TokenId end_ = 0;
};

}  // namespace reel::detail
