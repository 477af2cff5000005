#include "generate/engines.hpp"

namespace reel::test {
namespace {

struct SmallChat {
  /// It keeps to letters, so that each reply's text has the tokens that were drawn.
  nn::Chat chat(Dim context = 0) const {
    std::vector<std::pair<Dim, double>> letters;
    for (const Dim id : tokenizer.encode("abcdefgh")) letters.emplace_back(id, 100);
    return {
        model,
        chat_template,
        {.max_tokens = 6, .context_length = context, .processors = {nn::processors::bias(letters)}},
        {.system = "Be brief."}};
  }

  Tokenizer tokenizer = Tokenizer::train({"x"}, {.merges = 0, .special_tokens = {"<end>"}});
  ChatTemplate chat_template{
      "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<end>{% endfor %}{{ 'a:' if "
      "add_generation_prompt }}",
      tokenizer};
  nn::LanguageModel model = lively_model(nn::Positions::rotary, 0, tokenizer.size());
};

TEST_CASE_METHOD(SmallChat,
                 "a later turn reads only its new tokens, and replies as a fresh chat would") {
  nn::Chat talk = chat();
  for (const char* text : {"one", "two", "three"}) talk.say(text);
  nn::Chat fresh = chat();
  for (const ChatMessage& message : std::span(talk.messages()).subspan(1)) fresh.add(message);
  std::string streamed;
  const nn::Reply fourth = talk.say("four", [&](std::string_view piece) {
    streamed += piece;
    return true;
  });
  CHECK(fourth.text.size() == 6);
  CHECK(streamed == fourth.text);
  // The last reply's last token was never fed.
  CHECK(fourth.read_tokens ==
        1 + std::ssize(tokenizer.encode("<end>u:four<end>a:", {.match_special = true})));
  const nn::Reply want = fresh.say("four");
  CHECK(want.read_tokens == want.prompt_tokens);
  CHECK(fourth.text == want.text);
}

TEST_CASE_METHOD(SmallChat, "a chat goes back a turn, and keeps the cache of what is left") {
  nn::Chat talk = chat();
  talk.say("one");
  const std::vector<ChatMessage> after_one = talk.messages();
  const nn::Reply second = talk.say("two");
  CHECK(talk.undo());
  CHECK(talk.messages() == after_one);
  const nn::Reply again = talk.say("two");
  CHECK(again.text == second.text);
  CHECK(again.read_tokens == 1);
  CHECK((talk.undo() && talk.undo() && !talk.undo()));
  CHECK(talk.messages() == std::vector<ChatMessage>{{"system", "Be brief."}});
}

TEST_CASE_METHOD(SmallChat,
                 "a full context drops the oldest turns, and keeps the system's prompt") {
  nn::Chat talk = chat(80);
  Tokens seen;
  talk.options().processors.emplace_back([&](const Tensor& logits, const nn::TextSoFar& text) {
    seen.assign(text.tokens.begin(), text.tokens.end());
    return logits;
  });
  nn::Reply reply;
  for (int turn = 0; turn < 10; ++turn) {
    reply = talk.say("turn " + std::to_string(turn));
    CHECK(seen.size() <= 80);
    const std::string oldest = std::to_string(reply.dropped_messages / 2);
    CHECK(tokenizer.decode(seen).starts_with("s:Be brief.<end>u:turn " + oldest + "<end>"));
  }
  CHECK(reply.dropped_messages >= 12);
  CHECK(talk.messages().size() == 21);
  CHECK_REFUSED(talk.say(std::string(80, 'x')), "and the context 80");
  CHECK(talk.messages().size() == 21);
  CHECK(talk.say("more").text.size() == 6);
}

TEST_CASE_METHOD(SmallChat, "a callback can end a reply, and one that throws adds no message") {
  nn::Chat talk = chat();
  CHECK(talk.say("one", [](std::string_view) { return false; }).ending == nn::Ending::cancelled);
  CHECK(talk.messages().back().content.size() == 1);
  CHECK_REFUSED(talk.say("two", [](std::string_view) -> bool { throw Error("enough"); }), "enough");
  CHECK(talk.messages().size() == 3);
  CHECK(talk.say("two").text.size() == 6);
}

}  // namespace
}  // namespace reel::test
