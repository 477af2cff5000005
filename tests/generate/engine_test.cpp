#include "generate/engines.hpp"
#include "pretrained/own_models.hpp"
#include "support/opaque_backend.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

/// Each step's log-probabilities are those of a plain call on the whole text.
void check_against_plain_call(const std::function<Tensor(const Tensor&)>& model, Tokens text,
                              const nn::Continuation& got, double tolerance) {
  const NoGrad no_grad;
  REQUIRE(got.log_probabilities.size() == got.tokens.size());
  for (const nn::StepScores& step : got.log_probabilities) {
    const Tensor logits = model(i64(text, {1, -1}));
    const TopK want = topk(log_softmax(select(select(logits, 0, 0), 0, -1)), 2);
    CHECK(step.chosen == step.likeliest.at(0));
    CHECK(Tokens{step.chosen.token, step.likeliest.at(1).token} == want.indices.to_vector<Dim>());
    CHECK_CLOSE(f64({step.chosen.log_probability, step.likeliest[1].log_probability}),
                cast(want.values, DType::f64), tolerance);
    text.push_back(step.chosen.token);
  }
}

TEST_CASE(
    "an engine gives the scores of a plain call, in every family and for every kind of position") {
  std::vector<nn::LanguageModelOptions> all;
  for (const auto& own : own_language_models()) all.push_back(own.options);
  const nn::LanguageModelOptions plain{.vocab = 16, .decoder = {.dim = 16, .depth = 2, .heads = 2}};
  all.emplace_back(plain).decoder.positions = nn::Positions::alibi;
  all.emplace_back(plain).decoder.positions = nn::Positions::relative;
  all.emplace_back(plain).decoder.residual_attn = true;
  all.emplace_back(plain).decoder.experts.count = 4;
  all.emplace_back(plain).decoder.sublayers.shift_tokens = 2;
  nn::StackOptions rare = plain.decoder;
  rare.positions = nn::Positions::dynamic;
  rare.attention = {.cosine = nn::CosineOptions{.learned_scale = true},
                    .shared_kv = true,
                    .tensor_product = true,
                    .head_scale = true,
                    .gate_values = true,
                    .gate_output = true};
  rare.position_variants = {.also_rotary = true, .xpos_scale_base = 16};
  rare.residual = {.gated = true, .dual = true};
  all.emplace_back(plain).decoder = rare;
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (std::size_t i = 0; i < all.size(); ++i) {
    CAPTURE(i, dtype);
    nn::LanguageModel model(nn::Scope::root({.seed = 3, .dtype = dtype}), all[i]);
    model.initialize("*", nn::init::normal(0.6));
    // Under this rule, cached keys keep the frequencies that they were made with.
    const Dim count = all[i].decoder.rotary_scaling.rule == RotaryRule::dynamic ? 3 : 8;
    nn::Engine engine(model, {.step_tokens = 5});
    const Sequences prompts{some_tokens(1, 13, 16), some_tokens(2, 2, 16)};
    for (const Tokens& prompt : prompts) engine.add(greedy(prompt, count));
    for (const auto& [number, result] : drain(engine)) {
      CHECK(std::ssize(result.tokens) == count);
      check_against_plain_call([&](const Tensor& ids) { return model(ids, inference); },
                               prompts[number], result, dtype == DType::f32 ? 2e-3 : 1e-9);
    }
  }
}

TEST_CASE(
    "a request has the same bits alone, in any company, on any threads, cached and when set "
    "aside") {
  nn::LanguageModel model = small_llama(GENERATE(std::vector<Dim>{}, std::vector<Dim>{20, 0}));
  if (GENERATE(false, true)) nn::quantize(model, DType::q8_0);
  std::vector<nn::Request> requests;
  for (const Dim length : {70, 1, 17, 33, 16, 48}) {
    requests.push_back({some_tokens(length % 2, length),
                        {.max_tokens = 25, .sampling = {.top_p = 0.9}, .log_probabilities = 1},
                        Key(length)});
  }
  std::vector<nn::Continuation> want;
  want.reserve(requests.size());
  for (const nn::Request& request : requests)
    want.push_back(run_alone(model, request, {.reproducible = true}));
  for (nn::EngineOptions options :
       std::vector<nn::EngineOptions>{{},
                                      {.step_tokens = 7, .max_running = 3},
                                      {.cache_bytes = 8 * small_page_bytes, .step_tokens = 20}}) {
    options.reproducible = true;
    const UseSettings settings({.threads = 1 + options.step_tokens % 3});
    nn::Engine engine(model, options);
    for (int round = 0; round < 2; ++round) {
      for (const nn::Request& request : requests) engine.add(request);
      const auto results = drain(engine, [&] {
        if (options.cache_bytes > 0) REQUIRE(engine.stats().cache_bytes <= options.cache_bytes);
      });
      REQUIRE(results.size() == requests.size());
      for (const auto& [number, result] : results) CHECK(result == want[number % want.size()]);
    }
  }
}

TEST_CASE("requests join and leave between steps, and a long prompt holds up no other") {
  const BatchInvariant invariant;
  const auto model = small_llama();
  nn::Engine engine(model, {.step_tokens = 16});
  const Dim running = engine.add(greedy({1, 2}, 30));
  engine.step();
  const Dim reading = engine.add(greedy(some_tokens(1, 500), 5));
  for (int i = 0; i < 3; ++i) {
    const std::vector<nn::Event> events = engine.step();
    REQUIRE(events.size() == 1);
    CHECK(events[0].request == running);
    CHECK(events[0].tokens.size() == 1);
  }
  engine.cancel(reading);
  const auto results = drain(engine);
  CHECK(results.at(reading) == nn::Continuation{.ending = nn::Ending::cancelled});
  CHECK(results.at(running) == run_alone(model, greedy({1, 2}, 30)));
  CHECK(engine.stats().read_tokens == 2 + 29 + 3 * 16);
  engine.cancel(running);
  CHECK(engine.step().empty());
  CHECK_REFUSED(engine.cancel(2), "there is no request 2");
}

TEST_CASE("time and memory follow the real tokens") {
  const auto model = small_llama();
  nn::Engine engine(model, {.kept_texts = 0});
  engine.add(greedy(some_tokens(1, 300), 4));
  for (Dim i = 0; i < 15; ++i) engine.add(greedy({i, 7, 7}, 4));
  Dim most = 0;
  drain(engine, [&] { most = std::max(most, engine.stats().used_bytes); });
  CHECK(engine.stats().read_tokens + engine.stats().reused_tokens == 303 + 15 * 6);
  CHECK(most <= (19 + 15) * small_page_bytes);
  CHECK(engine.stats().cache_bytes == 0);
}

TEST_CASE("common prefixes and beams share pages, and a window frees what it has passed") {
  const auto most_used = [](nn::Engine& engine) {
    Dim most = 0;
    drain(engine, [&] { most = std::max(most, engine.stats().used_bytes); });
    return most / small_page_bytes;
  };
  const auto model = small_llama();
  nn::Engine engine(model, {.kept_texts = 0});
  for (Dim last = 0; last < 8; ++last) {
    Tokens prompt = some_tokens(1, 160);
    prompt.push_back(last);
    engine.add(greedy(prompt, 10));
  }
  CHECK(most_used(engine) == 10 + 8);
  CHECK(engine.stats().reused_tokens == 7 * 160);
  engine.add({some_tokens(1, 160), {.max_tokens = 10, .beams = nn::BeamOptions{.beam = 4}}});
  CHECK(most_used(engine) <= 10 + 4);

  const auto windowed = small_llama({20, 20});
  nn::Engine sliding(windowed, {.cache_bytes = 4 * small_page_bytes, .step_tokens = 16});
  sliding.add(greedy(some_tokens(1, 200), 100));
  CHECK(most_used(sliding) <= 3);
}

TEST_CASE("16-bit keys and values take half the memory, and change the scores little") {
  const auto model = small_llama();
  const nn::Request request = greedy(some_tokens(1, 30), 1);
  for (const DType dtype : {DType::f16, DType::bf16}) {
    nn::Engine engine(model, {.cache_dtype = dtype});
    engine.add(request);
    const double got = drain(engine).at(0).log_probabilities.at(0).chosen.log_probability;
    const double want = run_alone(model, request).log_probabilities.at(0).chosen.log_probability;
    CHECK(got != want);
    CHECK(std::abs(got - want) < (dtype == DType::f16 ? 0.03 : 0.3));
    CHECK(engine.stats().used_bytes == small_page_bytes);
  }
  CHECK_REFUSED(nn::Engine(model, {.cache_dtype = DType::q8_0}), "cannot be q8_0");
}

TEST_CASE("a request that is malformed or can never fit is refused at once, and adds nothing") {
  const auto model = small_llama();
  nn::Engine engine(model, {.cache_bytes = 2 * small_page_bytes});
  CHECK_REFUSED(engine.add(greedy(some_tokens(1, 30), 4)), "over the engine's");
  CHECK_REFUSED(engine.add(greedy({}, 4)), "the prompt is empty");
  CHECK_REFUSED(engine.add(greedy({50}, 4)), "the prompt");
  CHECK_REFUSED(engine.add({{1}, {.max_tokens = 1}, Key(0), {}, {.stop_strings = {"a"}}}),
                "tokenizer");
  CHECK(engine.is_idle());
  CHECK(engine.add(greedy(some_tokens(1, 30), 3)) == 0);
  CHECK(drain(engine).at(0).tokens.size() == 3);
}

TEST_CASE("a request that fails leaves the others running") {
  const auto model = small_llama();
  nn::Engine engine(model);
  nn::Request broken = greedy({1}, 5);
  broken.options.processors = {
      [](const Tensor& logits, const nn::TextSoFar&) { return logits - infinity; }};
  engine.add(broken);
  engine.add(greedy({1}, 5));
  CHECK(engine.step().at(0).error.find("forbids every token") != std::string::npos);
  CHECK(drain(engine).at(1) == run_alone(model, greedy({1}, 5)));
}

TEST_CASE("generate calls the caller's own callback for all prompts, and no copy") {
  const auto model = small_llama();
  const nn::GenerateOptions options{
      .on_token = [left = 9](Dim, Dim) mutable { return --left > 0; }};
  const auto results = generate(Key(1), model, {{1}, {2}}, options);
  CHECK(results[0].tokens.size() + results[1].tokens.size() == 10);
}

TEST_CASE("what was cached under other weights is not used") {
  nn::LanguageModel model = small_llama();
  nn::Engine engine(model);
  const nn::Request request = greedy(some_tokens(1, 40), 3);
  engine.add(request);
  const nn::Continuation before = drain(engine).at(0);
  model.initialize("*.key.weight", nn::init::normal(0.3));
  engine.add(request);
  const nn::Continuation after = drain(engine).at(1);
  CHECK(after != before);
  CHECK(after == run_alone(model, request));
}

TEST_CASE("speculation changes no bit, and takes fewer steps where the text repeats") {
  const auto model = small_llama(GENERATE(std::vector<Dim>{}, std::vector<Dim>{5, 0}));
  const Tokens passage = some_tokens(1, 40);
  nn::Request copying = greedy(passage, 40);
  Tokens edited = passage;
  edited[20] = (edited[20] + 1) % 50;
  copying.options.processors = {nn::processors::forced_start(edited)};
  const nn::Request sampled{{1, 2, 1, 2, 1, 2},
                            {.max_tokens = 60, .sampling = {.top_k = 2}, .log_probabilities = 1}};
  for (nn::Request request : {copying, sampled, greedy(passage, 70)}) {
    const nn::Continuation want = run_alone(model, request);
    request.options.speculation = 8;
    nn::Engine engine(model);
    engine.add(request);
    Dim steps = 0;
    CHECK(drain(engine, [&] { ++steps; }).at(0) == want);
    if (!request.options.processors.empty()) CHECK(steps < 20);
  }
}

TEST_CASE("an engine steps an encoder-decoder, with a source for each request") {
  const nn::Transformer model = lively_transformer(13);
  nn::Engine engine(model, {.max_running = 2});
  std::vector<Tensor> contexts;
  for (const Dim length : {3, 40, 17}) {
    contexts.push_back(model.encode(i64(some_tokens(length, length, 13), {1, -1}), inference));
    nn::Request request = greedy({1}, 18 + length % 4);
    request.context = squeeze(contexts.back(), 0);
    engine.add(request);
  }
  for (const auto& [number, result] : drain(engine)) {
    const Tensor& context = contexts[number];
    check_against_plain_call(
        [&](const Tensor& ids) { return model.decode(ids, inference, {.context = context}); }, {1},
        result, 1e-9);
  }
}

struct OwnDecoder : nn::Module {
  explicit OwnDecoder(const nn::Scope& scope)
      : Module(scope),
        tokens(scope["tokens"], 13, 8),
        decoder(scope["decoder"],
                {.dim = 8, .depth = 2, .heads = 2, .positions = nn::Positions::rotary}) {}

  Tensor operator()(const Tensor& ids, const nn::StackInputs& inputs = {}) const {
    return tanh(decoder(tokens(ids), inference, inputs));
  }

  nn::Embedding tokens;
  nn::Decoder decoder;
};

TEST_CASE("an engine steps a model of one's own") {
  const auto model = lively(OwnDecoder(nn::Scope::root({.dtype = DType::f64})));
  nn::Engine engine(std::cref(model), model);
  engine.add(greedy({1, 2, 3}, 20));
  check_against_plain_call(std::cref(model), {1, 2, 3}, drain(engine).at(0), 1e-9);
  nn::Engine forgetful([&](const Tensor& ids, const nn::StackInputs&) { return model(ids); },
                       model);
  CHECK_REFUSED((forgetful.add(greedy({1, 2, 3}, 2)), forgetful.step()), "inputs.");
}

TEST_CASE("on another device, the host reads once in a step of 16 sampled rows") {
  detail::OpaqueBackend backend;
  const auto model = small_llama({}, backend.device());
  nn::Engine engine(model);
  for (Dim i = 0; i < 16; ++i)
    engine.add({{i}, {.max_tokens = 4, .sampling = {.top_k = 20, .top_p = 0.9}}, Key(i)});
  engine.step();
  const Dim before = backend.downloads();
  CHECK(engine.step().size() == 16);
  CHECK(backend.downloads() == before + 1);
}

}  // namespace
}  // namespace reel::test
