#include "vocabulary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "reel/error.hpp"

namespace example {
namespace {

/// Removes the first character from `text` and returns it.
std::string_view take_character(std::string_view& text) {
  std::size_t size = 1;
  while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

}  // namespace

Vocabulary::Vocabulary(std::string_view text) {
  std::set<std::string_view> seen;
  while (!text.empty()) seen.insert(take_character(text));
  characters_.assign(seen.begin(), seen.end());
}

std::vector<reel::Dim> Vocabulary::encode(std::string_view text) const {
  std::vector<reel::Dim> ids;
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const auto found = std::lower_bound(characters_.begin(), characters_.end(), character);
    if (found == characters_.end() || *found != character) {
      reel::fail(fmt::format(
          "character {} of the prompt, {:?}, is not in the text that the model was trained on",
          ids.size() + 1, character));
    }
    ids.push_back(found - characters_.begin());
  }
  return ids;
}

std::string Vocabulary::decode(const std::vector<reel::Dim>& ids) const {
  std::string text;
  for (const reel::Dim id : ids) text += characters_.at(static_cast<std::size_t>(id));
  return text;
}

}  // namespace example
