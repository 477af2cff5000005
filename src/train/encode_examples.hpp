#pragma once

#include <optional>

#include "reel/train/token_examples.hpp"

// From texts to examples, whichever way the texts were read.
namespace reel::detail {

/// A table's row.
struct PromptAndCompletion {
  Dim line = 0;
  std::string prompt{};
  std::string completion{};
};

/// A table's row. All of these are JSON.
struct ChatRow {
  Dim line = 0;
  std::string messages{}, tools{}, variables{};
};

/// A file's contents, which are one of these.
struct ExampleTexts {
  std::string path{};
  std::string text{};
  std::optional<std::vector<PromptAndCompletion>> rows{};
  std::optional<std::vector<ChatRow>> chats{};
  std::optional<std::vector<std::string>> documents{};
};

/// The token that ends a completion: the tokenizer's, or else the first of the model's.
std::optional<Dim> taught_end_token(const nn::Pretrained& pretrained, const Tokenizer& tokenizer);

std::vector<train::TokenExample> encode_examples(const ExampleTexts& texts,
                                                 const nn::Pretrained& pretrained,
                                                 const Tokenizer& tokenizer,
                                                 std::optional<Dim> end_token,
                                                 const train::ReadExamplesOptions& options);

}  // namespace reel::detail
