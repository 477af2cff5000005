// answer_requests TOKENIZER REQUESTS [COPY]: prints the tokenizer's roles, then its answer to each
// line of REQUESTS. COPY is a folder to save it into. check_tokenizers.py runs this.
#include <iostream>

#include "reel/io.hpp"
#include "text/requests.hpp"

int main(int count, char** arguments) try {
  using namespace reel;
  if (count < 3) throw std::invalid_argument("usage: answer_requests TOKENIZER REQUESTS [COPY]");
  const Tokenizer tokenizer = Tokenizer::load(arguments[1]);
  if (count > 3) tokenizer.save_pretrained(arguments[3]);
  for (const std::optional<Dim> id :
       {tokenizer.start_token(), tokenizer.end_token(), tokenizer.unknown_token(),
        tokenizer.separator_token(), tokenizer.padding_token(), tokenizer.class_token(),
        tokenizer.mask_token(), tokenizer.max_length()}) {
    std::cout << id.value_or(-1) << ' ';
  }
  std::cout << '\n';
  for (const std::string& line : read_lines(arguments[2])) {
    std::cout << test::answer(tokenizer, nlohmann::json::parse(line)) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
