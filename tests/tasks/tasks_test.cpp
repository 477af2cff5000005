#include <cmath>

#include "io/scratch.hpp"
#include "tasks/tiny_encoder.hpp"

namespace reel::test {
namespace {

using nn::Problem;
using nn::Task;
using Texts = std::vector<std::string>;

struct TinyTasks : Scratch {
  nn::TextModel open(const nn::Head& head) const {
    write_tiny_encoder(path, head);
    return nn::TextModel(nn::Pretrained::load(path));
  }

  /// A model in which each token's output depends on that token alone, so windows change nothing.
  nn::TextModel open_context_free(const nn::Head& head) const {
    nn::TextModel model = open(head);
    for (const char* weights : {"positions.*", "*attention.output.weight"}) {
      model.network().initialize(weights, nn::init::constant(0));
    }
    return model;
  }

  static std::string repeated(const std::string& text, int count) {
    std::string all;
    for (int i = 0; i < count; ++i) all += text;
    return all;
  }

  static Tensor output(const nn::TextModel& model, const Texts& texts,
                       const nn::InputOptions& options = {}) {
    return cast(model.network()(model.pack(texts, options), nn::Pass::inference()), DType::f64);
  }

  const Texts texts{"the red cat", "", repeated("dog ", 50), "Blue fish in Paris?"};
  const nn::Head tagger{Task::tag, {"O", "B-x", "I-x", "B-y"}};
};

TEST_CASE_METHOD(TinyTasks, "each text has its own embedding, whatever shares its batch") {
  const nn::TextModel model = open({Task::embed});
  std::vector<Dim> cut;
  const Tensor all = nn::embed(model, texts, {.on_cut = [&](Dim i) { cut.push_back(i); }});
  CHECK(cut == std::vector<Dim>{2});
  CHECK_FALSE(all.requires_grad());
  CHECK_CLOSE(cast(all, DType::f64), output(model, texts), 1e-5);
  for (const Dim budget : {1, 8, 40}) {
    CHECK(same_bits(nn::embed(model, texts, {.batch_tokens = budget}), all));
  }
  CHECK(same_bits(nn::embed(model, {repeated("dog ", 30)}), slice(all, 0, 2, 3)));
  CHECK(same_bits(nn::embed(model, {"cat"}, {.prefix = "the red "}), slice(all, 0, 0, 1)));
  CHECK(nn::embed(model, {}).shape() == Shape{0, 16});
  CHECK_REFUSED(nn::embed(model, {"a", "\xFF"}), "text 1 is not UTF-8");
  CHECK_REFUSED(nn::embed(model, texts, {.max_length = 33}), "over the model's 32 tokens");
  CHECK_REFUSED(nn::embed(model, texts, {.prompt = "poem"}), "no prompt named 'poem'");
  CHECK_REFUSED(nn::classify(model, texts), "this one embeds texts");
  CHECK_REFUSED(
      nn::TextModel(nn::Pretrained::load(REEL_SOURCE_DIR "/tests/reference/pretrained/gpt2")),
      "gpt2 is a language model");
}

TEST_CASE_METHOD(TinyTasks, "search puts the nearest rows first") {
  const nn::TextModel model = open({Task::embed});
  const Tensor rows = concat({normal(Key(1), {1500, 16}), nn::embed(model, texts)}, 0);
  const std::vector<nn::Hit> hits = nn::search(model, "the red cat", rows, 3);
  REQUIRE(hits.size() == 3);
  CHECK(hits[0].index == 1500);
  CHECK(std::abs(hits[0].score - 1) < 1e-5);
  CHECK(hits[1].score >= hits[2].score);
  CHECK(nn::search(model, "", zeros({0, 16})).empty());
  CHECK_REFUSED(nn::search(model, "", zeros({2, 5})), "[documents, 16]");
}

TEST_CASE_METHOD(TinyTasks, "a classifier's scores follow from its problem") {
  const Problem problem =
      GENERATE(Problem::single_label, Problem::multi_label, Problem::regression);
  const nn::TextModel model = open({Task::classify, {"a", "b", "c"}, problem});
  const nn::InputOptions pairs{.pairs = {"dog", "cat", "", "the"}};
  const Tensor logits = output(model, texts, pairs);
  const Tensor want = problem == Problem::single_label  ? softmax(logits)
                      : problem == Problem::multi_label ? sigmoid(logits)
                                                        : logits;
  const std::vector<nn::Classification> results = nn::classify(model, texts, pairs);
  REQUIRE(results.size() == 4);
  for (Dim i = 0; i < 4; ++i) {
    const Tensor row = select(want, 0, i);
    CHECK_CLOSE(f64(results[i].scores), row, 1e-6);
    CHECK(results[i].label == model.head().labels[argmax(row).item<Dim>()]);
    CHECK(results[i].score == max(f64(results[i].scores)).item<double>());
    CHECK(std::ssize(results[i].labels) ==
          (problem == Problem::multi_label ? sum(row > 0.5).item<Dim>() : 0));
  }
  CHECK(nn::classify(model, texts)[0].scores != results[0].scores);
  CHECK_REFUSED(nn::classify(model, {"a"}, pairs), "4 pairs for 1 texts");
  CHECK_REFUSED(nn::rerank(model, "a", texts), "has 3 labels");
}

TEST_CASE_METHOD(TinyTasks, "rerank orders documents by the score of each with the query") {
  const nn::TextModel model = open({Task::classify, {"score"}, Problem::regression});
  const Tensor logits = flatten(output(model, Texts(4, "cat"), {.pairs = texts}));
  const TopK want = topk(activate(logits, model.settings().score_activation), 4);
  const std::vector<nn::Hit> hits = nn::rerank(model, "cat", texts);
  REQUIRE(hits.size() == 4);
  for (Dim i = 0; i < 4; ++i) {
    CHECK(hits[i].index == select(want.indices, 0, i).item<Dim>());
    CHECK(std::abs(hits[i].score - select(want.values, 0, i).item<double>()) < 1e-6);
  }
  CHECK(nn::rerank(model, "cat", {}).empty());
}

TEST_CASE_METHOD(TinyTasks, "every word of a long sentence has its first token's tag") {
  const nn::TextModel model = open_context_free(tagger);
  Texts words{"\xE2\x80\x8B"};  // A space of no width, which has no token.
  Texts want{"O"};
  for (int i = 0; i < 78; ++i) {
    words.push_back(std::string(1, static_cast<char>('a' + i % 26)) + std::string(i % 7, 'q'));
    want.push_back(tagger.labels[argmax(select(output(model, {words.back()}), 0, 1)).item<Dim>()]);
  }
  REQUIRE(std::count(want.begin(), want.end(), want[1]) < 70);
  const auto tags = nn::tag_words(model, {{}, words, {words[1]}}, {.batch_tokens = 70});
  CHECK(tags == std::vector<Texts>{{}, want, {want[1]}});
}

TEST_CASE_METHOD(TinyTasks, "an entity has its words as the text spells them") {
  const nn::TextModel model = open({Task::tag, {"O", "I-name"}});
  assign(model.network().parameters().at("task_head.output.bias"), f32({0, 50}));
  const std::string name = "Zoë " + repeated("abc ", 40) + "Éx";
  const auto entities = nn::tag(model, {"  " + name + " ", "", "cat"});
  REQUIRE(entities.size() == 3);
  REQUIRE(entities[0].size() == 1);
  CHECK(entities[0][0].text == name);
  CHECK(entities[0][0].begin == 2);
  CHECK(entities[0][0].end == 2 + std::ssize(name));
  CHECK(entities[0][0].label == "name");
  CHECK(entities[0][0].score == 1);
  CHECK(entities[1].empty());
  CHECK(entities[2].at(0).text == "cat");
}

TEST_CASE_METHOD(TinyTasks, "an answer is found in any window of its context") {
  const nn::TextModel model = open_context_free({Task::answer});
  // Only "anna" looks like a start, and only "paris" like an end.
  const Tensor hidden =
      model.network().hidden(model.pack({""}, {.pairs = {"anna paris"}}), nn::Pass::inference());
  assign(model.network().parameters().at("task_head.output.weight"),
         detach(slice(hidden, 0, 2, 4)));
  Texts contexts;
  for (int before = 0; before < 60; ++before) {
    contexts.push_back(repeated("dog ", before) + "Anna in Paris " + repeated("cat ", 60 - before));
  }
  const auto answers = nn::answer(model, Texts(60, "anna paris?"), contexts);
  for (Dim i = 0; i < 60; ++i) {
    CHECK(answers[i].text == "Anna in Paris");
    CHECK(answers[i].begin == 4 * i);
    CHECK((answers[i].score > 0.9 && answers[i].score <= 1));
  }
  CHECK(nn::answer(model, {"?"}, {contexts[0]}, {.max_answer_tokens = 2})[0].text.size() < 9);
  CHECK(nn::answer(model, {repeated("why ", 99)}, {contexts[9]})[0].text == "Anna in Paris");
  CHECK(nn::answer(model, {""}, {""})[0].text.empty());
  CHECK_REFUSED(nn::answer(model, {"a"}, {}), "0 contexts for 1 questions");

  assign(model.network().parameters().at("task_head.output.weight"),
         detach(slice(hidden, 0, 0, 1)));
  CHECK(nn::answer(model, {"?"}, {contexts[0]}, {.allow_none = true})[0].text.empty());
  CHECK_FALSE(nn::answer(model, {"?"}, {contexts[0]})[0].text.empty());
}

TEST_CASE_METHOD(TinyTasks, "each mask gets the likeliest tokens at its place") {
  const nn::TextModel model = open({Task::mask});
  const auto fillings = nn::fill_mask(model, "the [MASK] is [MASK]", 3);
  REQUIRE(fillings.size() == 2);
  const TopK want = topk(softmax(select(output(model, {"the [MASK] is [MASK]"}), 0, 4)), 3);
  CHECK(fillings[1].at(2).id == select(want.indices, 0, 2).item<Dim>());
  CHECK(std::abs(fillings[1][0].score - max(want.values).item<double>()) < 1e-6);
  CHECK_REFUSED(nn::fill_mask(model, "the cat"), "has no [MASK]");
  CHECK_REFUSED(nn::fill_mask(model, "[MASK] " + texts[2]), "over the model's 32 tokens");
}

}  // namespace
}  // namespace reel::test
