#pragma once

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "reel/text/tokenizer.hpp"

// The C++ side of tests/reference/tokenizer_requests.py, which describes both formats.
namespace reel::test {

inline std::string describe(const std::vector<EncodedText>& windows) {
  std::string line;
  for (const EncodedText& window : windows) {
    if (&window != windows.data()) line += "| ";
    for (std::size_t i = 0; i < window.ids.size(); ++i) {
      const TokenOrigin& from = window.origins.at(i);
      line += fmt::format("{}:{}:{}:{}:{}:{} ", window.ids[i], window.types.at(i), from.text,
                          from.word, from.begin, from.end);
    }
  }
  return line;
}

inline std::string answer(const Tokenizer& tokenizer, const nlohmann::json& request) {
  std::array<std::vector<std::string>, 2> words;
  std::vector<TextInput::Text> texts;
  for (const nlohmann::json& text : request["texts"]) {
    if (text.is_string()) {
      texts.emplace_back(text.get_ref<const std::string&>());
    } else {
      texts.emplace_back(words.at(texts.size()) = text.get<std::vector<std::string>>());
    }
  }
  const TextInput input = texts.size() == 1 ? TextInput(texts[0]) : TextInput(texts[0], texts[1]);
  const std::string strategy = request.value("strategy", "longest_first");
  TokenizeOptions options{.truncation = strategy == "only_first"    ? Truncation::only_first
                                        : strategy == "only_second" ? Truncation::only_second
                                                                    : Truncation::longest_first,
                          .truncation_side = request.value("direction", "") == "left"
                                                 ? TextSide::left
                                                 : TextSide::right,
                          .stride = request.value("stride", 0),
                          .origins = true,
                          .match_special = request.value("match_special", true),
                          .add_special = request.value("add_special", true)};
  if (request.contains("max_length")) options.max_length = request["max_length"].get<Dim>();
  try {
    if (request.contains("stride")) return describe(tokenizer.windows(input, options));
    const EncodedText encoded = tokenizer.tokenize(input, options);
    options.origins = false;
    if (tokenizer.tokenize(input, options).ids != encoded.ids) return "other ids without origins";
    return describe({encoded});
  } catch (const Error&) {
    return "error";
  }
}

}  // namespace reel::test
