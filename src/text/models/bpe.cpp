#include "text/models/bpe.hpp"

#include <algorithm>
#include <limits>
#include <queue>
#include <utility>

#include "core/require.hpp"
#include "text/models/model_tables.hpp"
#include "text/stages/stages.hpp"
#include "text/unicode.hpp"

namespace reel::detail {
namespace {

constexpr TokenId merged_away = -1;

}  // namespace

Bpe::Bpe(Vocabulary vocabulary, BpeOptions options)
    : vocabulary_(std::move(vocabulary)), options_(std::move(options)) {
  if (options_.byte_fallback) fallback_ids_ = fallback_ids(vocabulary_);
  if (!options_.continuing_prefix.empty() || !options_.end_suffix.empty()) return;
  for (int byte = 0; byte < 256; ++byte) {
    alphabet_ids_[byte] = vocabulary_.find(spell_bytes(std::string(1, static_cast<char>(byte))));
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

std::optional<TokenId> Bpe::unknown() const {
  return options_.unknown ? vocabulary_.find(*options_.unknown) : std::nullopt;
}

void Bpe::encode(std::string_view word, Tokens& out) const {
  words_.encode(word, out, [&] { encode_anew(word, false, out); });
}

void Bpe::encode_bytes(std::string_view bytes, Tokens& out) const {
  words_of_bytes_.encode(bytes, out, [&] { encode_anew(bytes, true, out); });
}

void Bpe::encode_anew(std::string_view word, bool is_bytes, Tokens& out) const {
  if (options_.ignore_merges) {
    const auto id = vocabulary_.find(is_bytes ? spell_bytes(word) : word);
    if (id) return out.add(*id, 0, word.size());
  }
  if (!is_bytes) return merge(first_symbols(word, out.has_spans), out);
  Symbols symbols;
  symbols.ids.reserve(word.size());
  for (const unsigned char byte : word) {
    if (!alphabet_ids_[byte]) break;
    symbols.ids.push_back(*alphabet_ids_[byte]);
  }
  if (symbols.ids.size() == word.size()) return merge(std::move(symbols), out);
  const std::string spelt = spell_bytes(word);
  const std::size_t first = out.spans.size();
  merge(first_symbols(spelt, out.has_spans), out);
  unspell_spans(spelt, std::span(out.spans).subspan(first));
}

Bpe::Symbols Bpe::first_symbols(std::string_view word, bool needs_ends) const {
  Symbols symbols;
  symbols.ids.reserve(word.size());
  std::size_t end = 0;
  const auto add = [&](TokenId id, std::size_t size) {
    symbols.ids.push_back(id);
    if (needs_ends) symbols.ends.push_back(end += size);
  };
  // As in Hugging Face, unknown tokens wait for the next character that has a token of its own.
  std::size_t unknown_bytes = 0;
  const auto settle_unknown = [&] {
    const std::size_t size = std::exchange(unknown_bytes, 0);
    if (size == 0 || !options_.unknown) return;
    const auto id = unknown();
    if (!id) refuse("the text needs the unk_token '{}', which has no id", *options_.unknown);
    add(*id, size);
  };
  const auto has_token = [&](unsigned char byte) { return fallback_ids_[byte].has_value(); };
  const bool has_affixes = !options_.continuing_prefix.empty() || !options_.end_suffix.empty();
  std::string marked;
  for (bool is_first = true; !word.empty(); is_first = false) {
    const std::size_t size = first_character(word).size;
    std::string_view unit = word.substr(0, size);
    word.remove_prefix(size);
    if (has_affixes) {
      marked.assign(is_first ? "" : options_.continuing_prefix).append(unit);
      if (word.empty()) marked += options_.end_suffix;
      unit = marked;
    }
    if (const auto id = vocabulary_.find(unit)) {
      if (unknown_bytes > 0) settle_unknown();
      add(*id, size);
    } else if (std::all_of(unit.begin(), unit.end(), has_token)) {
      for (const unsigned char byte : unit) add(fallback_ids_[byte].value_or(0), 1);
    } else {
      if (!options_.fuse_unknown) settle_unknown();
      unknown_bytes += size;
    }
  }
  settle_unknown();
  return symbols;
}

// A linked list of symbols and a heap of possible merges, so that time grows as n log n.
void Bpe::merge(Symbols word, Tokens& out) const {
  std::vector<TokenId>& symbols = word.ids;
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
  const auto start_of = [&](std::size_t i) {
    return word.ends.empty() || i == 0 ? i : word.ends[i - 1];
  };
  for (int i = 0; i < size; i = links[i].next) {
    out.add(symbols[i], start_of(i), start_of(links[i].next));
  }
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
