#include "expect.hpp"

namespace reel::compatibility::v2 {
namespace {

void use_processors() {
  namespace with = nn::processors;
  const std::vector<Dim> tokens{0, 1, 0};
  const std::vector<Dim> ends{2};
  const nn::TextSoFar text{
      .tokens = tokens, .prompt_length = 3, .max_tokens = 1, .end_tokens = ends};
  expect(text.continuation().empty());
  const Tensor logits = from_values<float>({1, 4, 2});
  const auto best = [&](const nn::LogitsProcessor& step) {
    return argmax(step(logits, text)).item<Dim>();
  };
  for (const nn::LogitsProcessor& step :
       {with::temperature(2), with::top_k(1), with::top_p(0.5), with::min_p(0.5),
        with::occurrence_penalty(1, 1), with::min_tokens(1, 0)}) {
    expect(best(step) == 1);
  }
  for (const nn::LogitsProcessor& step :
       {with::repetition_penalty(9), with::no_repeated_ngrams(2), with::bias({{2, 5}}),
        with::banned({{0, 1}}), with::banned_first({1}), with::forced_start({2}),
        with::forced_end({2})}) {
    expect(best(step) == 2);
  }
}

void use_engine(const nn::LanguageModel& model, const Tokenizer& tokenizer) {
  const nn::GenerateOptions options{.max_tokens = 3,
                                    .sampling = {.temperature = 0, .min_p = 0},
                                    .max_length = 0,
                                    .processors = {},
                                    .constraint = {},
                                    .log_probabilities = 2,
                                    .speculation = 2,
                                    .beams = {},
                                    .start_token = {}};
  nn::Engine engine(model, {.cache_bytes = 1 << 20,
                            .cache_dtype = DType::f32,
                            .step_tokens = 8,
                            .max_running = 2,
                            .kept_texts = 1,
                            .reproducible = true});
  const Dim number = engine.add({.prompt = {1, 2},
                                 .options = options,
                                 .key = Key(1),
                                 .tokenizer = tokenizer,
                                 .text = {.continues_prompt = false},
                                 .context = {}});
  engine.cancel(engine.add({.prompt = {3}}));
  nn::Continuation parts;
  nn::Continuation whole;
  while (!engine.is_idle()) {
    for (const nn::Event& event : engine.step()) {
      expect(event.error.empty() && event.hypotheses.empty() &&
             event.log_probabilities.size() == event.tokens.size());
      if (event.request != number) continue;
      parts.text += event.text;
      whole = event.result.value_or(whole);
    }
  }
  expect(parts.text == whole.text && whole.dropped_from_prompt + whole.dropped_later == 0);
  const nn::StepScores& first = whole.log_probabilities[0];
  expect(first.chosen == first.likeliest[0] && first.chosen.token == whole.tokens[0] &&
         first.chosen.log_probability < 0);
  const nn::EngineStats stats = engine.stats();
  expect(stats.requests == 0 && stats.used_bytes <= stats.cache_bytes && stats.read_tokens >= 4 &&
         stats.reused_tokens == 0);

  const nn::StepFunction step = [&](const Tensor& ids, const nn::StackInputs& inputs) {
    expect(inputs.paged->longest() > 0);
    return model(ids, nn::Pass::inference(), inputs);
  };
  nn::Engine own(step, model);
  own.add({.prompt = {1, 2}, .options = options});
  expect(own.step()[0].tokens[0] == whole.tokens[0]);
}

void use_chat(const nn::Pretrained& pretrained, const Tokenizer& tokenizer) {
  nn::Chat chat(pretrained, {.system = "s",
                             .key = Key(1),
                             .render = {},
                             .engine = {},
                             .decoding = nn::Decoding::as_stored});
  chat.options().constraint = Constraint::json_schema(R"({"enum": [true]})", tokenizer);
  chat.stop_strings() = {"never"};
  const nn::Reply reply = chat.say("a", [](std::string_view) { return true; });
  expect(reply.text.ends_with("true") && reply.read_tokens == reply.prompt_tokens &&
         reply.dropped_messages == 0);
  expect(chat.messages().size() == 3 && chat.undo());

  const ChatTemplate chat_template = nn::chat_template_of(pretrained.info(), tokenizer);
  nn::Chat given(pretrained, chat_template);
  nn::Chat bare(pretrained.model(), chat_template,
                {.max_tokens = 2, .sampling = {.temperature = 0}});
  given.options().max_tokens = 2;
  bare.add({"user", "a"});
  expect(bare.reply().tokens == given.say("a").tokens);
}

void use_encoder_decoder(const std::string& folder) {
  const auto t5 = nn::Pretrained::load(folder);
  const Tokenizer tokenizer = t5.load_tokenizer();
  nn::GenerateOptions options = t5.generate_options();
  expect(t5.info().kind == nn::ModelKind::transformer && options.start_token == t5.start_token());
  options.max_tokens = 3;
  options.beams = nn::BeamOptions{.beam = 2, .as_transformers = true};
  const auto& model = t5.model<nn::Transformer>();
  expect(nn::generate(Key(1), model, tokenizer, {"ab"}, options)[0].tokens ==
         nn::generate(Key(1), model, {tokenizer.encode("ab")}, options)[0].tokens);
}

}  // namespace

void use_decoding(const std::string& files) {
  const auto pretrained = nn::Pretrained::load(files + "/bases/llama");
  const Tokenizer tokenizer = pretrained.load_tokenizer();
  use_processors();
  use_engine(pretrained.model(), tokenizer);
  use_chat(pretrained, tokenizer);
  use_encoder_decoder(files + "/bases/t5");
}

}  // namespace reel::compatibility::v2
