#include <set>

#include "labelled_text.hpp"

namespace example {
namespace {

std::string pick(Key key, const std::vector<std::string>& choices) {
  return choices[key.bits() % choices.size()];
}

std::string describe(Key key, const std::string& animal) {
  return pick(key.fold("article"), {"the ", "that ", "our "}) +
         pick(key.fold("size"), {"", "big ", "small ", "very old "}) +
         pick(key.fold("colour"), {"", "grey ", "brown ", "black and white "}) + animal;
}

LabelledText sentence(Key key) {
  const std::string doer = pick(key.fold("doer"), {"cat", "dog"});
  const std::string agent = describe(key.fold("agent"), doer);
  const std::string patient = describe(key.fold("patient"), doer == "cat" ? "dog" : "cat");
  const std::string verb = pick(key.fold("verb"), {"chased", "followed", "watched", "found"});
  const std::string active = fmt::format("{} {} {}", agent, verb, patient);
  const std::string passive = fmt::format("{} was {} by {}", patient, verb, agent);
  return {doer, pick(key.fold("time"), {"", "today ", "last night ", "when it was dark "}) +
                    pick(key.fold("voice"), {active, passive}) +
                    pick(key.fold("place"), {"", " outside", " in the garden", " by the river"})};
}

}  // namespace

std::vector<LabelledText> generate_sentences(Key key, Dim count) {
  std::vector<LabelledText> examples;
  std::set<std::string> seen;
  for (Dim attempt = 0; std::ssize(examples) < count; ++attempt) {
    const LabelledText example = sentence(key.fold(attempt));
    if (seen.insert(example.text).second) examples.push_back(example);
  }
  return examples;
}

}  // namespace example
