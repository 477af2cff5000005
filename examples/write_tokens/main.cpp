// Turns text files into one file of tokens, for pretrain. Only one text is in memory at a time.
#include <iostream>
#include <reel/reel.hpp>
#include <reel/train.hpp>

using namespace reel;

int main(int argc, char** argv) try {
  if (argc < 4) fail("usage: write_tokens TOKENIZER TOKENS TEXT...");
  train::require_free_file(argv[2]);
  const Tokenizer tokenizer = Tokenizer::load(argv[1]);
  train::TokenWriter tokens(argv[2], tokenizer.size() <= 65536 ? DType::u16 : DType::u32);
  for (int i = 3; i < argc; ++i) {
    tokens.add(tokenizer.encode(read_text(argv[i])));
    if (const std::optional<Dim> end = tokenizer.end_token()) tokens.add({*end});
  }
  tokens.finish();
  std::cout << tokens.size() << " tokens are in " << argv[2] << '\n';
} catch (const Error& error) {
  std::cerr << "write_tokens: " << error.reason() << '\n';
  return 1;
}
