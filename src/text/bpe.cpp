#include "text/bpe.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <queue>

#include "core/require.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

constexpr TokenId merged_away = -1;

struct CachedWord {
  std::uint64_t model = 0;
  std::uint8_t byte_count = 0;
  std::uint8_t id_count = 0;
  std::array<char, 22> bytes{};
  std::array<TokenId, 8> ids{};
};

/// Each thread has its own cache, of 1 MiB, where a word displaces the last with the same hash.
CachedWord& cache_entry(std::string_view word, std::uint64_t model) {
  constexpr std::size_t size = 1 << 14;
  thread_local std::vector<CachedWord> cache(size);
  return cache[(TextHash()(word) + model) % size];
}

std::uint64_t new_serial() {
  static std::atomic<std::uint64_t> count{0};
  return ++count;
}

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, BpeOptions options)
    : vocabulary_(std::move(vocabulary)), options_(options), serial_(new_serial()) {
  for (int byte = 0; byte < 256; ++byte) {
    if (options_.is_byte_level) {
      byte_ids_[byte] = vocabulary_.find(spell_bytes(std::string(1, static_cast<char>(byte))));
    } else if (options_.byte_fallback) {
      byte_ids_[byte] = vocabulary_.find(fmt::format("<0x{:02X}>", byte));
    }
  }
}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const auto id_of = [&](std::string_view token) {
    if (const auto id = vocabulary_.find(token)) return *id;
    refuse("the merge of '{:.80}' and '{:.80}' needs '{:.80}', which is not in the vocabulary",
           left, right, token);
  };
  const TokenId left_id = id_of(left);
  const TokenId right_id = id_of(right);
  merges_[pair_key(left_id, right_id)] = {next_rank_++, id_of(std::string(left).append(right))};
}

void Bpe::encode(std::string_view word, std::vector<Dim>& ids) const {
  if (word.size() > sizeof CachedWord::bytes) return encode_anew(word, ids);
  CachedWord& entry = cache_entry(word, serial_);
  if (entry.model == serial_ && word == std::string_view(entry.bytes.data(), entry.byte_count)) {
    for (int i = 0; i < entry.id_count; ++i) ids.push_back(entry.ids[i]);
    return;
  }
  const std::size_t start = ids.size();
  encode_anew(word, ids);
  if (ids.size() - start > entry.ids.size()) return;
  entry.model = serial_;
  entry.byte_count = word.copy(entry.bytes.data(), word.size());
  entry.id_count = ids.size() - start;
  std::copy(ids.begin() + start, ids.end(), entry.ids.begin());
}

void Bpe::encode_anew(std::string_view word, std::vector<Dim>& ids) const {
  if (options_.ignore_merges) {
    const auto id = vocabulary_.find(options_.is_byte_level ? spell_bytes(word) : word);
    if (id) return ids.push_back(*id);
  }
  merge(spell(word), ids);
}

std::vector<TokenId> Bpe::spell(std::string_view word) const {
  std::vector<TokenId> symbols;
  symbols.reserve(word.size());
  // As in Hugging Face, unknown tokens wait for the next character that has a token of its own.
  bool owes_unknown = false;
  const auto settle_unknown = [&] {
    if (owes_unknown && options_.unknown) symbols.push_back(*options_.unknown);
    owes_unknown = false;
  };
  const auto has_token = [&](unsigned char byte) { return byte_ids_[byte].has_value(); };
  while (!word.empty()) {
    const auto unit = word.substr(0, options_.is_byte_level ? 1 : first_character(word).size);
    word.remove_prefix(unit.size());
    const auto id = options_.is_byte_level ? byte_ids_[static_cast<unsigned char>(unit[0])]
                                           : vocabulary_.find(unit);
    if (id) {
      settle_unknown();
      symbols.push_back(*id);
    } else if (std::all_of(unit.begin(), unit.end(), has_token)) {
      for (const unsigned char byte : unit) symbols.push_back(*byte_ids_[byte]);
    } else {
      if (!options_.fuse_unknown) settle_unknown();
      owes_unknown = true;
    }
  }
  settle_unknown();
  return symbols;
}

// A linked list of symbols and a heap of possible merges, so that time grows as n log n.
void Bpe::merge(std::vector<TokenId> symbols, std::vector<Dim>& ids) const {
  constexpr int most_symbols = std::numeric_limits<int>::max();
  require(symbols.size() <= most_symbols, "a word is over the limit of {} bytes", most_symbols);
  const int size = static_cast<int>(symbols.size());
  struct Links {
    int previous;
    int next;
  };
  std::vector<Links> links(size);
  for (int i = 0; i < size; ++i) links[i] = {i - 1, i + 1};

  const auto merge_at = [&](int left) -> const Merge* {
    if (left < 0 || symbols[left] == merged_away || links[left].next == size) return nullptr;
    const auto found = merges_.find(pair_key(symbols[left], symbols[links[left].next]));
    return found == merges_.end() ? nullptr : &found->second;
  };
  // Of ranks and places.
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> candidates;
  const auto offer = [&](int left) {
    if (const Merge* merge = merge_at(left)) candidates.push(pair_key(merge->rank, left));
  };

  for (int i = 0; i < size; ++i) offer(i);
  while (!candidates.empty()) {
    const std::uint64_t candidate = candidates.top();
    candidates.pop();
    const auto left = static_cast<int>(candidate & UINT32_MAX);
    const Merge* merge = merge_at(left);
    if (merge == nullptr || pair_key(merge->rank, left) != candidate) continue;
    const int right = links[left].next;
    symbols[left] = merge->result;
    symbols[right] = merged_away;
    links[left].next = links[right].next;
    if (links[left].next < size) links[links[left].next].previous = left;
    offer(links[left].previous);
    offer(left);
  }
  for (int i = 0; i < size; i = links[i].next) ids.push_back(symbols[i]);
}

}  // namespace reel::detail
