#include "generate/tokens.hpp"

#include "layers/checks.hpp"

namespace reel::nn::detail {

void check_tokens(std::string_view name, const Tokens& tokens, Dim vocab) {
  for (const Dim token : tokens) {
    require(token >= 0 && token < vocab, "{} holds the token {}, but the vocabulary has {}", name,
            token, vocab);
  }
}

void check_prompts(const std::vector<Tokens>& prompts, Dim vocab) {
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    require(!prompts[i].empty(), "prompt {} is empty; give it a start token", i);
    check_tokens(fmt::format("prompt {}", i), prompts[i], vocab);
  }
}

Tokens encoded(const Tokenizer& tokenizer, const char* kind, std::size_t index,
               const std::string& text, const EncodeOptions& options) {
  try {
    return tokenizer.encode(text, options);
  } catch (const Error& error) {
    fail(fmt::format("{} {}: {}", kind, index, error.reason()));
  }
}

void check_stop_strings(const Tokenizer& tokenizer, const std::vector<std::string>& stops) {
  for (std::size_t i = 0; i < stops.size(); ++i) {
    require(!stops[i].empty(), "stop string {} is empty", i);
    // One that is not UTF-8 could cut a character in two.
    encoded(tokenizer, "stop string", i, stops[i], {});
  }
}

}  // namespace reel::nn::detail
