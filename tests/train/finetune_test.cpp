#include <cmath>
#include <csignal>
#include <sstream>

#include "io/scratch.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

using train::TokenExample;
using TokenExamples = std::vector<TokenExample>;

constexpr const char* tiny_gpt2 = REEL_SOURCE_DIR "/tests/reference/pretrained/gpt2";

/// A copy of a tiny model, whose tokens for "!" to "~" are 1 to 94 and whose end token is 0.
struct TinyModel : Scratch {
  TinyModel() { std::filesystem::copy(tiny_gpt2, model); }

  std::string file(const std::string& name, std::string_view text) const {
    write_file(folder + "/" + name, text);
    return folder + "/" + name;
  }

  TokenExamples read(const std::string& name, std::string_view text,
                     const train::ReadExamplesOptions& options = {}) const {
    return train::read_examples(file(name, text), nn::Pretrained::load(model),
                                Tokenizer::load(model), options);
  }

  std::string model = folder + "/model";
};

TEST_CASE_METHOD(TinyModel, "a chat's targets are the assistant's turns, each to its end token") {
  const std::string chat =
      R"({"messages": [{"role": "user", "content": "1"}, {"role": "assistant", "content": "2"},)"
      R"( {"role": "user", "content": "3"}, {"role": "assistant", "content": "45"}]})";
  CHECK_REFUSED(read("t.jsonl", chat), "no chat template");
  file("model/chat_template.jinja",
       "{% for m in messages %}{{ '!' if m.role == 'user' else '#' }}{{ m.content + eos_token }}$"
       "{% endfor %}{{ '#' if add_generation_prompt }}");
  const TokenExamples want{{{1, 17, 0, 4, 3, 18, 0, 4, 1, 19, 0, 4, 3, 20, 21, 0}, 5, {{7, 13}}}};
  CHECK(read("t.jsonl", chat) == want);
  CHECK(train::count_targets(want) == 5);
  CHECK(read("t.jsonl", chat, {.context = 10}) == TokenExamples{{{1, 17, 0, 4, 3, 18, 0}, 5}});
  CHECK(read("t.csv", R"(messages
"[{""role"": ""user"", ""content"": ""1""}, {""role"": ""assistant"", ""content"": ""2""}]")") ==
        TokenExamples{{{1, 17, 0, 4, 3, 18, 0}, 5}});
  CHECK_REFUSED(read("t.jsonl", chat + "\n" + R"({"messages": [{"content": "1"}]})"), "line 2");
  CHECK_REFUSED(read("t.jsonl", R"({"messages": [{"role": "user", "content": "1"}]})"),
                "no token to predict");

  std::string weighted = chat;
  weighted.insert(chat.find(R"("content": "2")"), R"("weight": 0, )");
  CHECK(read("t.jsonl", weighted) == TokenExamples{{want[0].ids, 13}});
  CHECK_REFUSED(read("t.jsonl", R"({"messages": [{"role": "assistant", "content": null}]})"),
                "no content");

  // This one puts the system's prompt before the user's message, but only while that is the last.
  file("model/chat_template.jinja",
       "{% for m in messages: %}{{ '##' if loop.last and m.role == 'user' }}{{ m.content }}{% "
       "endfor %}");
  CHECK(read("t.jsonl", chat) ==
        TokenExamples{{{3, 3, 17, 18, 0}, 3}, {{17, 18, 3, 3, 19, 20, 21, 0}, 5}});

  // This one shows only the last of the assistant's turns.
  file("model/chat_template.jinja",
       "{% for m in messages if m.role == 'user' or m == messages[-1] %}{{ m.content }}{% endfor "
       "%}");
  CHECK(read("t.jsonl", chat) == TokenExamples{{{17, 18, 0}, 1}, {{17, 19, 20, 21, 0}, 2}});
}

TEST_CASE_METHOD(TinyModel, "each row of text is a document of its own") {
  CHECK(read("t.jsonl", "{\"text\": \"123\"}\n{\"text\": \"\"}\n{\"text\": \"4\"}\n",
             {.context = 3}) == TokenExamples{{{0, 17, 18, 19}}, {{19, 0}}, {{0, 20, 0}}});
}

TEST_CASE_METHOD(TinyModel,
                 "packed examples do not see each other, in the loss or in its gradients") {
  const auto pretrained = nn::Pretrained::load(model, {.dtype = GENERATE(DType::f32, DType::f64)});
  const TokenExamples examples{{{5, 6, 7, 8, 9, 3}, 2, {{3, 5}}}, {{9, 10}}, {{4, 2, 1}}};
  const auto loss_of = [&](std::span<const TokenExample> some) {
    return train::summed_loss(pretrained.model(), some, nn::Pass::inference());
  };
  const Tensor logits = pretrained.model()(i64({5, 6, 7, 8, 9}, {1, 5}), nn::Pass::inference());
  const Tensor apart =
      cross_entropy(logits, i64({-100, 7, -100, -100, 3}, {1, 5}), {.reduction = Reduction::sum}) +
      loss_of({&examples[1], 1}) + loss_of({&examples[2], 1});
  const Tensor packed = loss_of(examples);
  CHECK_CLOSE(packed, apart, 1e-5);
  const Tensor weight = pretrained.model().parameters().begin()->tensor;
  CHECK_CLOSE(backward(packed, {weight})[weight], backward(apart, {weight})[weight], 1e-4);
  CHECK_REFUSED(loss_of(TokenExamples{{{1, 2, 3}, 1, {{2, 3}}}}), "gaps");
}

TEST_CASE_METHOD(TinyModel, "plain text gives windows in which each token is a target once") {
  const TokenExamples want{{{17, 18, 19}}, {{19, 20, 21}}, {{21, 22}}};
  CHECK(read("t.txt", "123456", {.context = 2}) == want);
  CHECK(read("t.txt", "123456", {.window = 2}) == want);
  CHECK(train::count_targets(want) == 5);
  CHECK(read("t.txt", "A prompt, and its completion.\n")[0].first_target == 1);
}

TEST_CASE_METHOD(TinyModel, "a table gives the same examples in each format, under any name") {
  const TokenExamples want{{{17, 12, 18, 0}, 2}, {{0, 19, 0}, 1}};
  const std::string json = R"({"prompt": "1,", "completion": "2"}
{"Completion": "3", "Prompt": ""})";
  const std::string csv = "prompt,completion\n\"1,\",2\n,3\n";
  const std::string tsv = "id\tCompletion\tPROMPT\r\n7\t2\t1,\r\n\r\n8\t3\t\r\n";
  for (const char* name : {"t.csv", "T.CSV", "t.txt", "t"}) CHECK(read(name, csv) == want);
  for (const char* name : {"t.tsv", "t.txt"}) CHECK(read(name, tsv) == want);
  for (const char* name : {"t.jsonl", "chat.JSONL", "t.txt"}) CHECK(read(name, json) == want);
}

TEST_CASE_METHOD(TinyModel, "a table without a prompt and a completion is not taken for prose") {
  CHECK_REFUSED(read("t.CSV", "question,answer\na,b\n"), "prompt");
  CHECK_REFUSED(read("t.txt", R"({"dialogue": []})"), "prompt");
  CHECK_REFUSED(read("t.txt", R"([{"prompt": "a", "completion": "b"}])"), "starts a list");
}

TEST_CASE_METHOD(TinyModel, "a completion ends once, with the tokenizer's end token") {
  file("model/generation_config.json", R"({"eos_token_id": [0, 5]})");
  file("model/tokenizer_config.json", R"({"eos_token": "%"})");
  CHECK(read("t.csv", "prompt,completion\n1,2\n1,2%\n1,2<|endoftext|>\n") ==
        TokenExamples{{{17, 18, 5}}, {{17, 18, 5}}, {{17, 18, 0}}});
  file("model/tokenizer_config.json",
       R"({"tokenizer_class": "GPTNeoXTokenizer", "eos_token": "%", "add_eos_token": true})");
  CHECK(read("t.csv", "prompt,completion\n1,2\n") == TokenExamples{{{17, 18, 5}}});
}

TEST_CASE_METHOD(TinyModel,
                 "a completion that is cut says so, and a prompt that would be is refused") {
  std::ostringstream warnings;
  const std::string csv = "prompt,completion\n1,2\n12,3456\n";
  CHECK(read("t.csv", csv, {.context = 3, .warnings = &warnings}) ==
        TokenExamples{{{17, 18, 0}}, {{17, 18, 19, 20}, 2}});
  CHECK(warnings.str().ends_with("the first on line 3; that drops 3 tokens\n"));
  CHECK_REFUSED(read("t.csv", csv, {.context = 1}), "line 3: the prompt has 2 tokens");
}

TEST_CASE("perplexity weighs each target the same, and padding changes no loss") {
  const nn::Pretrained pretrained = nn::Pretrained::load(tiny_gpt2, {.dtype = DType::f64});
  const nn::LanguageModel& model = pretrained.model();
  const nn::Pass pass = nn::Pass::inference();
  const auto surprise = [&](const std::vector<Dim>& seen, Dim next) {
    const Tensor logits = select(model(i64(seen, {1, -1}), pass), 1, -1);
    return cross_entropy(logits, i64({next})).item<double>();
  };
  const TokenExamples examples{{{5, 6, 7, 8}, 2}, {{9, 10}}};
  const double total = surprise({5, 6}, 7) + surprise({5, 6, 7}, 8) + surprise({9}, 10);
  CHECK_CLOSE(train::summed_loss(model, examples, pass), f64({total}, {}), 1e-9);
  const train::Perplexity measured = train::perplexity(model, examples);
  CHECK(measured.tokens == 3);
  CHECK_CLOSE(f64({measured.loss, measured.value}), f64({total / 3, std::exp(total / 3)}), 1e-9);

  CHECK_REFUSED(train::perplexity(model, {}), "no example");
  for (const Dim first_target : {0, 2}) {
    CHECK_REFUSED(train::perplexity(model, TokenExamples{{{9, 10}, first_target}}), "no target");
  }
}

TEST_CASE_METHOD(TinyModel, "finetune writes the adapter whose validation loss it returns") {
  const std::string data = file("t.csv", "prompt,completion\n1,2\n3,4\n5,6\n");
  const std::string out = folder + "/out";
  train::FinetuneOptions options{.data = data,
                                 .validation = data,
                                 .lora = nn::LoraOptions{},
                                 .steps = 10,
                                 .learning_rate = 0.03};
  const train::FinetuneResult result = train::finetune(model, out, options);
  const auto loss_of = [&](const std::string& source) {
    const nn::Pretrained pretrained = nn::Pretrained::load(source);
    const auto examples = train::read_examples(data, pretrained, Tokenizer::load(model));
    return train::perplexity(pretrained.model(), examples).loss;
  };
  CHECK_CLOSE(f64({result.validation.at("loss")}), f64({loss_of(out)}), 1e-5);
  CHECK(loss_of(out) < loss_of(model) - 0.2);
  CHECK(train::finetune(model, out, options).last_loss == result.last_loss);
  options.batch = 3;
  CHECK_REFUSED(train::finetune(model, out, options), "a different run");
}

TEST_CASE_METHOD(TinyModel, "a language model trains by epochs, and holds out a share") {
  const std::string data = file("t.csv", "prompt,completion\n1,2\n3,4\n5,6\n7,8\n2,1\n4,3\n");
  const train::FinetuneResult result =
      train::finetune(model, folder + "/out", {.data = data, .hold_out = 0.34, .epochs = 3});
  CHECK(result.steps == 3 * 2);
  CHECK(result.validation.at("perplexity") == std::exp(result.validation.at("loss")));
}

TEST_CASE_METHOD(TinyModel, "finetune's adapters leave an untied head alone, unless it is named") {
  const nn::LanguageModel untied(nn::Scope::root(), {.vocab = 264,
                                                     .decoder = {.dim = 8,
                                                                 .depth = 1,
                                                                 .heads = 2,
                                                                 .positions = nn::Positions::rotary,
                                                                 .activation = Activation::silu,
                                                                 .glu = true,
                                                                 .ff_bias = false,
                                                                 .norm = nn::Norm::rms},
                                                     .tie = false});
  nn::Pretrained::of(untied, {.context_length = 8, .end_tokens = {0}})
      .save(folder + "/untied", {DType::f32, Tokenizer::load(model)});
  const std::string data = file("t.csv", "prompt,completion\n1,2\n");
  const auto trained = [&](const std::string& out, const nn::LoraOptions& lora) {
    return train::finetune(folder + "/untied", folder + out,
                           {.data = data, .lora = lora, .steps = 1})
        .parameters;
  };
  CHECK(trained("/usual", {.rank = 1}) ==
        trained("/all", {.rank = 1, .targets = {"*"}}) - (8 + 264));
}

TEST_CASE_METHOD(TinyModel, "finetune says if it sees only some data, or teaches an unknown end") {
  file("model/tokenizer_config.json", R"({"eos_token": "%"})");
  std::ostringstream progress;
  std::ostringstream warnings;
  train::finetune(model, folder + "/out",
                  {.data = file("t.csv", "prompt,completion\n1,2\n3,4\n5,6\n"),
                   .steps = 1,
                   .progress = &progress,
                   .warnings = &warnings});
  CHECK(progress.str().find("sees 2 of them; one pass over all takes 2 steps") !=
        std::string::npos);
  CHECK(warnings.str().find("add 5 to eos_token_id") != std::string::npos);
}

/// Keeps each line of progress, with a mark if Ctrl-C was being held back when it came.
struct MarkedLines : std::stringbuf {
  std::streamsize xsputn(const char* line, std::streamsize size) override {
    struct sigaction action {};
    sigaction(SIGINT, nullptr, &action);
    if (action.sa_handler != SIG_DFL) sputc('*');
    return std::stringbuf::xsputn(line, size);
  }
};

TEST_CASE_METHOD(TinyModel, "validation shows its progress, and Ctrl-C need not wait for it") {
  const auto earlier = std::signal(SIGINT, SIG_DFL);
  MarkedLines lines;
  std::ostream progress(&lines);
  const std::string data = file("t.csv", "prompt,completion\n1,2\n");
  train::finetune(model, folder + "/out",
                  {.data = data,
                   .validation = data,
                   .steps = 1,
                   .stop_on_signals = true,
                   .progress = &progress});
  std::signal(SIGINT, earlier);
  CHECK(lines.str().starts_with("example 1/1"));
  CHECK(lines.str().find("\n*step 1/1") != std::string::npos);
  CHECK(lines.str().find("\nexample 1/1") != std::string::npos);
}

TEST_CASE_METHOD(TinyModel, "finetune refuses bad options before it makes its folder") {
  const std::string data = file("t.txt", "some text");
  const std::string out = folder + "/out";
  CHECK_REFUSED(train::finetune(model, out, {}), "no file of data");
  CHECK_REFUSED(train::finetune(model, out, {.data = data, .batch = -1}), "batch must be");
  CHECK_REFUSED(train::finetune(model, out, {.task = nn::Task::tag, .data = data}),
                "takes no task");
  CHECK_REFUSED(train::finetune(model, out, {.data = data, .columns = {"text"}}), "columns");
  CHECK_REFUSED(train::finetune(model, out, {.data = data, .learning_rate = -1}), "learning_rate");
  CHECK_REFUSED(train::finetune(model, out, {.data = data, .model = {.dtype = DType::bf16}}),
                "frozen");
  CHECK_REFUSED(train::finetune(model, out, {.data = data, .context = 33}), "over the model's 32");
  CHECK_FALSE(std::filesystem::exists(out));
}

}  // namespace
}  // namespace reel::test
