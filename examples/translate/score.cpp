#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>

#include "commands.hpp"

namespace example {

Quality show_quality(const Translator& translator, Corpus corpus, Dim most) {
  const Dim count = std::min(most, std::ssize(corpus.source));
  corpus.source.resize(count);
  corpus.target.resize(count);
  const Lines translations = translator.translate(corpus.source);
  double right = 0;
  for (Dim i = 0; i < count; ++i) right += translations[i] == squeezed(corpus.target[i]) ? 1 : 0;
  const Quality quality{reel::corpus_bleu(translations, corpus.target).score,
                        right / static_cast<double>(count)};
  fmt::print("On {} validation sentences: BLEU {:.2f}, {:.1f}% exactly right\n", count,
             quality.bleu, 100 * quality.accuracy);
  for (Dim i = 0; i < std::min<Dim>(count, 3); ++i) {
    fmt::print("\n  {}\n  {}\n", corpus.source[i], translations[i]);
  }
  return quality;
}

void score_command(const std::string& reference) {
  Lines references = reel::read_lines(reference);
  Lines translations = reel::read_lines(std::cin, "standard input");
  if (!pair_up(translations, references)) {
    reel::fail(
        fmt::format("standard input has {} lines and {} has {}, but each line needs its reference",
                    translations.size(), reference, references.size()));
  }
  const reel::Bleu bleu = reel::corpus_bleu(translations, references);
  fmt::print("BLEU = {:.2f}  precisions {:.1f}  brevity penalty {:.3f}  words {} of {}\n",
             bleu.score, fmt::join(bleu.precisions, "/"), bleu.brevity_penalty,
             bleu.hypothesis_length, bleu.reference_length);
}

}  // namespace example
