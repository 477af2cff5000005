#include "expect.hpp"

namespace reel::compatibility::v2 {
namespace {

using Texts = std::vector<std::string>;

void use_encoder_tokenizer(const std::string& folder) {
  expect(Tokenizer::exists(folder));
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const EncodedText pair =
      tokenizer.tokenize({"the cat", "a dog"}, {.max_length = 6,
                                                .truncation = Truncation::longest_first,
                                                .truncation_side = TextSide::right,
                                                .stride = 0,
                                                .origins = true,
                                                .match_special = false,
                                                .add_special = true});
  expect(pair.ids.size() == 6 && pair.types.back() == 1 && pair.truncated == 1);
  const TokenOrigin origin = pair.origins[1];
  expect(origin.text == 0 && origin.word == 0 && origin.begin == 0 && origin.end == 3);
  expect(pair.ids[0] == tokenizer.class_token() && pair.ids[5] == tokenizer.separator_token());
  expect(tokenizer.is_special(tokenizer.mask_token().value()) && tokenizer.unknown_token() == 1);
  expect(!tokenizer.start_token() && !tokenizer.end_token() && !tokenizer.max_length());
  const Texts words{"the", "cat", "is", "red"};
  const auto windows = tokenizer.windows(
      words, {.max_length = 5, .truncation = Truncation::only_first, .stride = 1});
  const PaddedTexts padded =
      pad_texts(tokenizer, windows,
                {.length = {}, .multiple = 2, .side = tokenizer.padding_side(), .device = cpu()});
  expect(padded.ids.shape() == Shape{2, 6} && padded.types.shape() == padded.mask.shape());
  expect(padded.ids.to_vector<Dim>().back() == tokenizer.padding_token());
  tokenizer.save_pretrained("tokenizer");
  expect(Tokenizer::load("tokenizer").tokenize(words) == tokenizer.tokenize(words));
}

void use_templates(const std::string& folder) {
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const std::vector<ChatMessage> messages = parse_messages(R"([{"role": "user", "content": "a"}])");
  expect(messages[0] == ChatMessage{.role = "user", .content = "a", .more = ""});
  const ChatTemplate own("{{ messages[0].content }}{{ x }}{{ tools | length }}", tokenizer);
  expect(own.render(
             messages,
             {.prompts_reply = false, .tools = "[{}]", .variables = R"({"x": 2})", .time = 0}) ==
         "a21");
  expect(ChatTemplate::exists(folder));
  const ChatTemplate stored = ChatTemplate::load(folder, tokenizer);
  expect(stored.tokenizer().decode(stored.encode(messages)) == stored.render(messages));

  const Constraint choice = Constraint::one_of({"a"}, tokenizer);
  expect(choice.is_closed(tokenizer.encode("a")));
  expect_shape(choice.allowed({}, tokenizer.size(), {}), {tokenizer.size()});
}

void use_scores() {
  expect(accuracy({"a", "b"}, {"a", "a"}) == 0.5 && macro_f1({"a"}, {"a"}).f1 == 1);
  const F1 entities = entity_f1({{"B-x", "B-y"}}, {{"B-x", "O"}});
  expect(entities.precision == 0.5 && entities.recall == 1);
  expect(is_close(spearman({1, 2, 3}, {9, 5, 1}), -1) && word_error_rate({"a b"}, {"a c"}) == 0.5);
  const AnswerScores answers = answer_scores({"The cat"}, {{"cat"}});
  expect(answers.f1 == 1 && answers.exact_match == 1);
}

}  // namespace

void use_text(const std::string& files) {
  use_encoder_tokenizer(files + "/bases/bert");
  use_templates(files + "/bases/llama");
  use_scores();
}

}  // namespace reel::compatibility::v2
