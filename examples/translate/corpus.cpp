#include "corpus.hpp"

#include <algorithm>

namespace example {

bool pair_up(Lines& a, Lines& b) {
  Lines& longer = a.size() > b.size() ? a : b;
  const Dim pairs = std::min(std::ssize(a), std::ssize(b));
  const auto is_blank = [](const std::string& line) { return squeezed(line).empty(); };
  if (!std::all_of(longer.begin() + pairs, longer.end(), is_blank)) return false;
  longer.resize(pairs);
  return true;
}

Corpus read_corpus(const std::string& source, const std::string& target) {
  Corpus corpus{source + " and " + target, reel::read_lines(source), reel::read_lines(target)};
  if (!pair_up(corpus.source, corpus.target)) {
    reel::fail(fmt::format("{} has {} lines and {} has {}, but each line needs its translation",
                           source, corpus.source.size(), target, corpus.target.size()));
  }
  return corpus;
}

std::vector<reel::Sequences> encode_pairs(const Corpus& corpus, const Translator& translator) {
  const Dim limit = translator.recipe.max_length;
  std::vector<reel::Sequences> sides(2);
  Dim empty = 0;
  Dim too_long = 0;
  for (std::size_t line = 0; line < corpus.source.size(); ++line) {
    std::vector<Dim> source = tokens_of(translator.tokenizer, corpus.source[line]);
    std::vector<Dim> target = tokens_of(translator.tokenizer, corpus.target[line]);
    if (source.empty() || target.empty()) {
      ++empty;
    } else if (std::ssize(source) >= limit || std::ssize(target) >= limit) {
      ++too_long;
    } else {
      source.push_back(end_token);
      target.insert(target.begin(), start_token);
      target.push_back(end_token);
      sides[0].push_back(std::move(source));
      sides[1].push_back(std::move(target));
    }
  }
  const std::string skipped = fmt::format("{} empty and {} over {} tokens", empty, too_long, limit);
  if (sides[0].empty()) reel::fail(fmt::format("{} hold no pair to use: {}", corpus.name, skipped));
  if (empty + too_long > 0) {
    fmt::print(stderr, "Skipping {} of the {} pairs of {}: {}\n", empty + too_long,
               corpus.source.size(), corpus.name, skipped);
  }
  return sides;
}

std::string fingerprint(const std::vector<reel::Sequences>& sides) {
  std::vector<Dim> all;
  for (const reel::Sequences& side : sides) {
    for (const std::vector<Dim>& tokens : side) all.insert(all.end(), tokens.begin(), tokens.end());
  }
  return train::fingerprint(reel::from_values(all));
}

}  // namespace example
