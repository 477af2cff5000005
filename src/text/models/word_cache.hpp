#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "core/lifetime.hpp"
#include "text/models/vocabulary.hpp"
#include "text/tokens.hpp"

namespace reel::detail {

/// Remembers the tokens of short words for one way of encoding them. All caches share a table of
/// 1.25 MiB on each thread, where a word displaces the last with the same hash.
class WordCache {
 public:
  /// Appends the tokens of `word`. Unless they are known, `encode_anew()` does so.
  template <class Encode>
  void encode(std::string_view word, Tokens& out, const Encode& encode_anew) const {
    if (word.size() > sizeof Word::bytes) return encode_anew();
    const std::uint64_t owner = serial_ + (out.has_spans ? 1 : 0);
    Table& table = this_thread_table();
    const std::size_t place = (TextHash()(word) + owner) % Table::size;
    Word& entry = table.words[place];
    Spans& spans = table.spans[place];
    if (entry.owner == owner && word == std::string_view(entry.bytes.data(), entry.byte_count)) {
      for (int i = 0; i < entry.id_count; ++i) out.ids.push_back(entry.ids[i]);
      if (!out.has_spans) return;
      for (int i = 0; i < entry.id_count; ++i) out.spans.push_back({spans[i][0], spans[i][1]});
      return;
    }
    const std::size_t first = out.ids.size();
    encode_anew();
    const std::size_t count = out.ids.size() - first;
    if (count > most_tokens) return;
    entry.owner = owner;
    entry.byte_count = word.copy(entry.bytes.data(), word.size());
    entry.id_count = count;
    std::copy_n(out.ids.begin() + first, count, entry.ids.begin());
    for (std::size_t i = 0; out.has_spans && i < count; ++i) {
      spans[i][0] = out.spans[first + i].begin;
      spans[i][1] = out.spans[first + i].end;
    }
  }

 private:
  static constexpr std::size_t most_tokens = 8;

  /// It fills a line of the CPU's cache.
  struct Word {
    std::uint64_t owner = 0;
    std::uint8_t byte_count = 0;
    std::uint8_t id_count = 0;
    std::array<char, 22> bytes{};
    std::array<TokenId, most_tokens> ids{};
  };
  using Spans = std::array<std::array<std::uint8_t, 2>, most_tokens>;

  struct Table {
    static constexpr std::size_t size = 1 << 14;
    std::vector<Word> words = std::vector<Word>(size);
    std::vector<Spans> spans = std::vector<Spans>(size);
  };

  static Table& this_thread_table() {
    return per_thread([] { return Table(); });
  }

  static std::uint64_t new_serial() {
    static constinit std::atomic<std::uint64_t> count{0};
    return count += 2;
  }

  /// Tells this cache's words from others'. Those with spans take the next number.
  std::uint64_t serial_ = new_serial();
};

}  // namespace reel::detail
