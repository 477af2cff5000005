#include "text/models/bpe.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <queue>
#include <utility>

#include "core/lifetime.hpp"
#include "core/require.hpp"
#include "text/models/model_tables.hpp"
#include "text/stages/stages.hpp"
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
  auto& cache = per_thread([] { return std::vector<CachedWord>(size); });
  return cache[(TextHash()(word) + model) % size];
}

std::uint64_t new_serial() {
  static constinit std::atomic<std::uint64_t> count{0};
  return count += 2;
}

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, BpeOptions options)
    : vocabulary_(std::move(vocabulary)), options_(std::move(options)), serial_(new_serial()) {
  const bool has_affixes = !options_.continuing_prefix.empty() || !options_.end_suffix.empty();
  for (int byte = 0; byte < 256; ++byte) {
    if (!has_affixes) {
      alphabet_ids_[byte] = vocabulary_.find(spell_bytes(std::string(1, static_cast<char>(byte))));
    }
    if (options_.byte_fallback) {
      fallback_ids_[byte] = vocabulary_.find(fmt::format("<0x{:02X}>", byte));
    }
  }
}

bool Bpe::add_merge(std::string_view left, std::string_view right, std::string_view result) {
  const auto left_id = vocabulary_.find(left);
  const auto right_id = vocabulary_.find(right);
  const auto result_id = vocabulary_.find(result);
  if (!left_id || !right_id || !result_id) return false;
  const Merge merge{pair_key(*left_id, *right_id), next_rank_++, *result_id};
  // As in Hugging Face, the last of a repeated pair counts.
  if (const auto place = place_of(merge.pair)) {
    merges_[*place] = merge;
  } else {
    merges_.push_back(merge);
    merge_index_.push_back(merge.pair);
  }
  return true;
}

void Bpe::encode(std::string_view word, std::vector<Dim>& ids) const {
  encode_cached(word, false, ids);
}

void Bpe::encode_bytes(std::string_view bytes, std::vector<Dim>& ids) const {
  encode_cached(bytes, true, ids);
}

void Bpe::encode_cached(std::string_view word, bool is_bytes, std::vector<Dim>& ids) const {
  if (word.size() > sizeof CachedWord::bytes) return encode_anew(word, is_bytes, ids);
  const std::uint64_t model = serial_ + (is_bytes ? 1 : 0);
  CachedWord& entry = cache_entry(word, model);
  if (entry.model == model && word == std::string_view(entry.bytes.data(), entry.byte_count)) {
    for (int i = 0; i < entry.id_count; ++i) ids.push_back(entry.ids[i]);
    return;
  }
  const std::size_t start = ids.size();
  encode_anew(word, is_bytes, ids);
  if (ids.size() - start > entry.ids.size()) return;
  entry.model = model;
  entry.byte_count = word.copy(entry.bytes.data(), word.size());
  entry.id_count = ids.size() - start;
  std::copy(ids.begin() + start, ids.end(), entry.ids.begin());
}

void Bpe::encode_anew(std::string_view word, bool is_bytes, std::vector<Dim>& ids) const {
  if (options_.ignore_merges) {
    const auto id = vocabulary_.find(is_bytes ? spell_bytes(word) : word);
    if (id) return ids.push_back(*id);
  }
  if (!is_bytes) return merge(first_symbols(word), ids);
  std::vector<TokenId> symbols;
  symbols.reserve(word.size());
  for (const unsigned char byte : word) {
    const std::optional<TokenId> id = alphabet_ids_[byte];
    if (!id) return merge(first_symbols(spell_bytes(word)), ids);
    symbols.push_back(*id);
  }
  merge(std::move(symbols), ids);
}

std::vector<TokenId> Bpe::first_symbols(std::string_view word) const {
  std::vector<TokenId> symbols;
  symbols.reserve(word.size());
  // As in Hugging Face, unknown tokens wait for the next character that has a token of its own.
  bool owes_unknown = false;
  const auto settle_unknown = [&] {
    if (!std::exchange(owes_unknown, false) || !options_.unknown) return;
    const auto id = vocabulary_.find(*options_.unknown);
    if (!id) refuse("the text needs the unk_token '{}', which has no id", *options_.unknown);
    symbols.push_back(*id);
  };
  const auto has_token = [&](unsigned char byte) { return fallback_ids_[byte].has_value(); };
  const bool has_affixes = !options_.continuing_prefix.empty() || !options_.end_suffix.empty();
  std::string marked;
  for (bool is_first = true; !word.empty(); is_first = false) {
    std::string_view unit = word.substr(0, first_character(word).size);
    word.remove_prefix(unit.size());
    if (has_affixes) {
      marked.assign(is_first ? "" : options_.continuing_prefix).append(unit);
      if (word.empty()) marked += options_.end_suffix;
      unit = marked;
    }
    if (const auto id = vocabulary_.find(unit)) {
      if (owes_unknown) settle_unknown();
      symbols.push_back(*id);
    } else if (std::all_of(unit.begin(), unit.end(), has_token)) {
      for (const unsigned char byte : unit) symbols.push_back(fallback_ids_[byte].value_or(0));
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
    const auto place = place_of(pair_key(symbols[left], symbols[links[left].next]));
    return place ? &merges_[*place] : nullptr;
  };
  // Each candidate is a rank and a place.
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

std::shared_ptr<const TokenizerModel> read_bpe(const Settings& model, ModelTables&& tables) {
  // Dropout would need random numbers, and `encode` takes no key.
  if (model.is_on("dropout")) model.unsupported("dropout", "none");
  model.expect(model.at("vocab").is_object(), "vocab", "which is not an object");
  model.expect(model.at("merges").is_array(), "merges", "which is not a list");
  BpeOptions options{.byte_fallback = model.flag("byte_fallback", false),
                     .ignore_merges = model.flag("ignore_merges", false),
                     .fuse_unknown = model.flag("fuse_unk", false),
                     .continuing_prefix = short_text(model, "continuing_subword_prefix", ""),
                     .end_suffix = short_text(model, "end_of_word_suffix", "")};
  if (model.has("unk_token")) options.unknown = model.text("unk_token");
  const std::size_t prefix = options.continuing_prefix.size();
  auto bpe = std::make_shared<Bpe>(std::move(tables.vocabulary), std::move(options));
  for (std::size_t i = 0; i < tables.merges.size(); ++i) {
    const std::string_view left = tables.merges.left(i);
    const std::string_view right = tables.merges.right(i);
    std::string result(left);
    result += right.substr(std::min(prefix, right.size()));
    require(bpe->add_merge(left, right, result),
            "'{}': the merge of '{:.80}' and '{:.80}' needs a token that is not in the vocabulary",
            std::string_view(model.path()), left, right);
  }
  return bpe;
}

}  // namespace reel::detail
