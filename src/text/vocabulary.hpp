#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace reel::detail {

using TokenId = std::int32_t;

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
  /// Returns false if the id is taken.
  bool add(const std::string& token, TokenId id) {
    if (!tokens_.emplace(id, token).second) return false;
    ids_.emplace(token, id);
    if (id >= end_) end_ = id + 1;
    return true;
  }

  std::optional<TokenId> find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Null if no token has the id.
  const std::string* token(std::int64_t id) const {
    const auto found = tokens_.find(id);
    return found == tokens_.end() ? nullptr : &found->second;
  }

  TokenId count() const { return static_cast<TokenId>(tokens_.size()); }
  /// One more than the highest id.
  TokenId end() const { return end_; }

 private:
  TextMap<TokenId> ids_;
  std::unordered_map<std::int64_t, std::string> tokens_;
  TokenId end_ = 0;
};

}  // namespace reel::detail
