#include "dataset.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

namespace example {
namespace {

constexpr Dim unknown_id = 1;
constexpr Dim first_word_id = 2;

using Numbering = std::map<std::string, Dim>;

/// Splits at spaces, makes each ASCII punctuation mark a word, and lowers ASCII capitals.
std::vector<std::string> split_words(std::string text, Dim max_words) {
  constexpr std::string_view no_break_space = "\u00A0";
  for (std::size_t at = 0; (at = text.find(no_break_space, at)) != std::string::npos;) {
    text.replace(at, no_break_space.size(), no_break_space.size(), ' ');
  }
  std::vector<std::string> words;
  bool in_word = false;
  for (const unsigned char byte : text) {
    const bool is_letter = std::isspace(byte) == 0 && std::ispunct(byte) == 0;
    if (std::isspace(byte) == 0) {
      if (!is_letter || !in_word) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(byte));
    }
    in_word = is_letter;
  }
  if (std::ssize(words) > max_words) words.resize(static_cast<std::size_t>(max_words));
  return words;
}

Numbering number_words(const std::vector<LabelledText>& examples, Dim max_words) {
  std::set<std::string> seen;
  Numbering ids;
  for (const LabelledText& example : examples) {
    for (const std::string& word : split_words(example.text, max_words)) {
      if (!seen.insert(word).second) ids.try_emplace(word, first_word_id + std::ssize(ids));
    }
  }
  return ids;
}

void encode(Split& split, const Numbering& words, const Numbering& labels, Dim max_words) {
  std::vector<std::vector<Dim>> rows;
  std::vector<Dim> label_ids;
  for (const LabelledText& example : split.examples) {
    std::vector<Dim>& row = rows.emplace_back();
    for (const std::string& word : split_words(example.text, max_words)) {
      row.push_back(words.contains(word) ? words.at(word) : unknown_id);
    }
    if (row.empty()) row.push_back(unknown_id);
    label_ids.push_back(labels.at(example.label));
  }

  split.ids = reel::pad_sequences(rows, {.id = padding_id}).ids;
  split.labels = reel::from_values(label_ids);
}

}  // namespace

Tensor Split::ids_at(const Tensor& rows) const {
  const Tensor chosen = index_select(ids, 0, rows);
  return slice(chosen, 1, 0, max(sum(chosen != padding_id, 1)).item<Dim>());
}

Dataset make_dataset(const std::vector<LabelledText>& examples, Dim max_words, Key key) {
  Dataset data;
  Numbering labels;
  const Dim count = std::ssize(examples);
  for (const Dim place : permutation(key, count).to_vector<Dim>()) {
    const LabelledText& example = examples[static_cast<std::size_t>(place)];
    (data.held_out.size() < count / 5 ? data.held_out : data.training).examples.push_back(example);
    const Dim over = std::ssize(split_words(example.text, std::ssize(example.text))) - max_words;
    data.cut_texts += over > 0 ? 1 : 0;
    data.dropped_words += std::max<Dim>(over, 0);
    if (labels.try_emplace(example.label, std::ssize(labels)).second) {
      data.label_names.push_back(example.label);
    }
  }

  const Numbering words = number_words(data.training.examples, max_words);
  data.words = {"<padding>", "<rare>"};
  data.words.resize(first_word_id + words.size());
  for (const auto& [word, id] : words) data.words[id] = word;
  encode(data.training, words, labels, max_words);
  encode(data.held_out, words, labels, max_words);
  return data;
}

}  // namespace example
