#pragma once

#include <vector>

#include "text/models/model.hpp"
#include "text/models/word_cache.hpp"

namespace reel::detail {

struct BpeOptions {
  /// A character that has no token becomes its bytes, <0x00> to <0xFF>.
  bool byte_fallback = false;
  /// A word that is a token stays whole, whatever the merges would make of it.
  bool ignore_merges = false;
  /// For a character that cannot be spelt, which is otherwise dropped.
  std::optional<std::string> unknown{};
  bool fuse_unknown = false;
  /// Marks each character of a word but the first, such as "##".
  std::string continuing_prefix{};
  /// Marks a word's last character, such as "</w>".
  std::string end_suffix{};
};

/// Byte-pair encoding turns a word into ids by merging neighbours: the lowest rank first, then the
/// leftmost.
class Bpe final : public TokenizerModel {
 public:
  Bpe(Vocabulary vocabulary, BpeOptions options);

  /// Merges are added in the order of their ranks. Returns false if a token is missing.
  [[nodiscard]] bool add_merge(std::string_view left, std::string_view right,
                               std::string_view result);

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::optional<TokenId> unknown() const override;
  void encode(std::string_view word, Tokens& out) const override;
  void encode_bytes(std::string_view bytes, Tokens& out) const override;

 private:
  struct Merge {
    std::uint64_t pair;
    std::int32_t rank;
    TokenId result;
  };

  /// A word before any merge.
  struct Symbols {
    std::vector<TokenId> ids{};
    /// Where each ends in the word. Empty if each is one byte, or if no spans are wanted.
    std::vector<std::size_t> ends{};
  };

  std::optional<std::uint32_t> place_of(std::uint64_t pair) const {
    return merge_index_.find(pair, [&](std::uint32_t i) { return merges_[i].pair == pair; });
  }

  void encode_anew(std::string_view word, bool is_bytes, Tokens& out) const;
  Symbols first_symbols(std::string_view word, bool needs_ends) const;
  void merge(Symbols word, Tokens& out) const;

  Vocabulary vocabulary_;
  BpeOptions options_;
  /// The token of each byte in the byte-level alphabet, if it can stand anywhere in a word.
  ByteIds alphabet_ids_;
  ByteIds fallback_ids_;
  std::vector<Merge> merges_;
  HashIndex merge_index_;
  std::int32_t next_rank_ = 0;
  WordCache words_;
  WordCache words_of_bytes_;
};

}  // namespace reel::detail
