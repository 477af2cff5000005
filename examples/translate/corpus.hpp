#pragma once

#include "translator.hpp"

namespace example {

/// Sentences and their translations, line by line.
struct Corpus {
  std::string name{};
  Lines source{};
  Lines target{};
};

struct Corpora {
  Corpus training{};
  Corpus validation{};
};

/// Whether the two are equally long, but for blank lines at the longer one's end, which it drops.
bool pair_up(Lines& a, Lines& b);

/// Refuses files that do not pair up.
Corpus read_corpus(const std::string& source, const std::string& target);

/// Dates such as "1984-03-21" and their spelling. No date is in both parts.
Corpora generate_dates(Key key);

/// The sources, each with the end token, and the targets, each between the start and end tokens.
/// Warns of the pairs that it skips for being empty or too long.
std::vector<reel::Sequences> encode_pairs(const Corpus& corpus, const Translator& translator);

/// Stands for encoded pairs in a run's identity.
std::string fingerprint(const std::vector<reel::Sequences>& sides);

}  // namespace example
