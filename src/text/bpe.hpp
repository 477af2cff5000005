#pragma once

#include <array>
#include <vector>

#include "reel/shape.hpp"
#include "text/vocabulary.hpp"

namespace reel::detail {

struct BpeOptions {
  /// A word starts as bytes, rather than as characters.
  bool is_byte_level = false;
  /// A character that has no token becomes its bytes, <0x00> to <0xFF>.
  bool byte_fallback = false;
  /// A word that is a token stays whole, whatever the merges would make of it.
  bool ignore_merges = false;
  /// For a character that cannot be spelt, which is otherwise dropped.
  std::optional<TokenId> unknown{};
  bool fuse_unknown = false;
};

/// Turns a word into ids by merging neighbours: the lowest rank first, then the leftmost.
class Bpe {
 public:
  Bpe(Vocabulary vocabulary, BpeOptions options);

  /// Merges are added in the order of their ranks.
  void add_merge(std::string_view left, std::string_view right);

  const Vocabulary& vocabulary() const { return vocabulary_; }

  void encode(std::string_view word, std::vector<Dim>& ids) const;

 private:
  struct Merge {
    std::int32_t rank;
    TokenId result;
  };

  void encode_anew(std::string_view word, std::vector<Dim>& ids) const;
  std::vector<TokenId> spell(std::string_view word) const;
  void merge(std::vector<TokenId> symbols, std::vector<Dim>& ids) const;

  Vocabulary vocabulary_;
  BpeOptions options_;
  std::array<std::optional<TokenId>, 256> byte_ids_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::int32_t next_rank_ = 0;
  /// Tells this model's words from others' in a thread's cache.
  std::uint64_t serial_;
};

}  // namespace reel::detail
