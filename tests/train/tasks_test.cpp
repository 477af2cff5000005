#include <csignal>
#include <sstream>

#include "io/scratch.hpp"
#include "reel/train.hpp"
#include "tasks/tiny_encoder.hpp"

namespace reel::test {
namespace {

using LabelNames = std::vector<std::string>;

struct TinyTuning : Scratch {
  TinyTuning() { write_tiny_encoder(base, {nn::Task::mask}); }

  std::string file(const std::string& name, std::string_view text) const {
    write_file(folder + "/" + name, text);
    return folder + "/" + name;
  }

  /// Trains on a file, and scores the model that was written on that same file.
  train::Scores tune(nn::Task task, const std::string& data, train::FinetuneOptions o = {}) {
    std::filesystem::remove_all(out);
    o.task = task;
    o.data = o.validation = data;
    if (o.steps == 0) o.steps = 40;
    o.learning_rate = 0.02;
    const train::Scores during = train::finetune(base, out, o).validation;
    train::Scores after =
        train::evaluate(nn::TextModel(nn::Pretrained::load(out)), data, {o.columns}).scores;
    for (const auto& [name, value] : during)
      CHECK(std::abs(after.at(name) - value) < 1e-3 * (1 + value));
    return after;
  }

  nn::Head head() const { return nn::Pretrained::inspect(out).head.value(); }

  std::string base = folder + "/base";
  std::string out = folder + "/out";
  std::string moods = file("moods.csv",
                           "text,label\ngood cat,glad\nthe good dog,glad\nbad cat,sad\n"
                           "the dog is bad,sad\n,none\n");
};

TEST_CASE_METHOD(TinyTuning, "a classifier learns its labels by name, whole or through LoRA") {
  train::FinetuneOptions options;
  if (GENERATE(false, true)) options.lora = nn::LoraOptions{.rank = 2};
  CHECK(tune(nn::Task::classify, moods, options).at("accuracy") == 1);
  CHECK(head().labels == LabelNames{"glad", "none", "sad"});
  CHECK(std::filesystem::exists(out + "/adapter_config.json") == options.lora.has_value());

  const nn::TextModel model(nn::Pretrained::load(out));
  const auto accuracy_on = [&](const std::string& rows, std::ostream* warnings = nullptr) {
    return train::evaluate(model, file("t.csv", "text,label\n" + rows), {.warnings = warnings})
        .scores.at("accuracy");
  };
  CHECK(accuracy_on("good cat,0\nbad cat,2\n") == 1);
  std::ostringstream warnings;
  CHECK(accuracy_on("good cat,angry\nbad cat,SAD\n", &warnings) == 0.5);
  CHECK(warnings.str().find("line 2: the model has no label \"angry\"") != std::string::npos);
  CHECK_REFUSED(accuracy_on("good cat,angry\n"), "nor any other");

  // The head stays for data that has only some of its labels.
  const std::string earlier = std::exchange(out, folder + "/further");
  train::finetune(earlier, out,
                  {.task = nn::Task::classify,
                   .data = file("t.csv", "text,label\na,sad\nb,glad\n"),
                   .steps = 1});
  CHECK(head().labels.size() == 3);
}

TEST_CASE_METHOD(TinyTuning, "several labels come as lists, as joined names or as columns") {
  const std::string data =
      file("t.csv",
           GENERATE("text,labels\nred,red\ncat,cat\nred cat,red;cat\nthe,\n",
                    "text,labels\nred,['red']\ncat,['cat']\nred cat,\"['red','cat']\"\nthe,[]\n",
                    "text,cat,red\nred,0,1\ncat,1,0\nred cat,1,1\nthe,0,0\n"));
  train::FinetuneOptions options{.steps = 60};
  if (!train::Table::read(data).has("labels")) options.columns.labels = {"cat", "red"};
  CHECK(tune(nn::Task::classify, data, options).at("f1") == 1);
  CHECK(head() == nn::Head{nn::Task::classify, {"cat", "red"}, nn::Problem::multi_label});
}

TEST_CASE_METHOD(TinyTuning, "numbers of any size are learnt, from pairs with no header too") {
  const std::string data = file("t.csv",
                                "the cat,the cat,5000.5\r\nthe cat,a red dog,3000\r\n"
                                "the cat,blue fish,1000\r\n");
  const train::Scores scores = tune(nn::Task::classify, data, {.steps = 60});
  CHECK(scores.at("spearman") == 1);
  CHECK(scores.at("mse") < 300 * 300);
  CHECK(head().problem == nn::Problem::regression);
}

TEST_CASE_METHOD(TinyTuning, "a tagger learns every word of sentences longer than the model") {
  std::string text;
  for (int i = 0; i < 40; ++i) text += "the\tO\n";
  text += "anna\tB-person\nxyz\tI-person\n\nin\tO\nparis\tB-place\n";
  CHECK(tune(nn::Task::tag, file("t.conll", text)).at("f1") == 1);
  CHECK(head().labels == LabelNames{"B-person", "B-place", "I-person", "O"});
}

TEST_CASE_METHOD(TinyTuning, "embeddings learn from pairs, triples, scores and labels") {
  const std::string data = file(
      "t.csv", GENERATE("anchor,positive\ncat,red\ndog,blue\nfish,good\nanna,red\n",
                        "anchor,positive,negative\ncat,red,cat\ndog,blue,dog\nfish,good,fish\n",
                        "sentence1,sentence2,score\ncat,red,5\ncat,cat dog,0\ncat,cat blue,2.5\n",
                        "text,label\ncat,a\nred,a\ndog,b\nblue,b\nfish,c\ngood,c\n"));
  const nn::TextModel untrained(nn::Pretrained::load(base, {.head = nn::Head{nn::Task::embed}}));
  CHECK(train::evaluate(untrained, data).scores.begin()->second < 1);
  CHECK(tune(nn::Task::embed, data).begin()->second == 1);
}

TEST_CASE_METHOD(TinyTuning, "masked tokens are learnt from plain lines") {
  const std::string data = file("t.txt", "the cat is red\n\nthe cat is red\nthe cat is red\n");
  const double before =
      train::evaluate(nn::TextModel(nn::Pretrained::load(base)), data).scores.at("loss");
  CHECK(tune(nn::Task::mask, data, {.steps = 80}).at("loss") < before / 4);
}

TEST_CASE_METHOD(TinyTuning, "a task's run that was stopped ends on the bytes of an unbroken one") {
  /// Raises SIGINT once the first epoch's scores are shown.
  struct Interrupter : std::stringbuf {
    int sync() override {
      if (str().find("Validation") != std::string::npos) std::raise(SIGINT);
      return 0;
    }
  } interrupter;
  std::ostream progress(&interrupter);
  const nn::Task task = GENERATE(nn::Task::classify, nn::Task::embed, nn::Task::mask);
  train::FinetuneOptions options{
      .task = task, .data = moods, .hold_out = 0.2, .epochs = 3, .batch = 2};
  CHECK(train::finetune(base, folder + "/straight", options).steps >= 6);

  options.stop_on_signals = true;
  options.progress = &progress;
  CHECK_THROWS_AS(train::finetune(base, out, options), train::Stopped);
  options.progress = nullptr;
  train::finetune(base, out, options);
  for (const NamedTensor& want : load(folder + "/straight/model.safetensors")) {
    CHECK(same_bits(load(out + "/model.safetensors").at(want.name), want.tensor));
  }
  CHECK(read_text(out + "/losses.csv") == read_text(folder + "/straight/losses.csv"));
  options.epochs = 4;
  CHECK_REFUSED(train::finetune(base, out, options), "--epochs");
}

TEST_CASE_METHOD(TinyTuning, "labels that are unlikely to be meant get a warning") {
  const auto warnings_on = [&](std::string_view text, nn::Task task = nn::Task::classify) {
    std::ostringstream warnings;
    std::filesystem::remove_all(out);
    train::finetune(base, out,
                    {.task = task, .data = file("t.tsv", text), .steps = 1, .warnings = &warnings});
    return warnings.str();
  };
  CHECK(warnings_on("text\tlabel\na\t1\nb\t2\n").empty());
  CHECK(warnings_on("text\tlabel\na\tgood\nb\tbad\nc\tGood\n")
            .ends_with("line 4: \"Good\" is learnt as another label than \"good\"\n"));
  CHECK(warnings_on("text\tlabel\na\t1\nb\t1.0\n").ends_with("than \"1\"\n"));
  CHECK(warnings_on("a\t0\nb\t1\n", nn::Task::tag).ends_with("such as O and B-PER\n"));
}

TEST_CASE_METHOD(TinyTuning, "a task refuses bad data before it writes anything") {
  const auto on = [&](std::string_view text, nn::Task task = nn::Task::classify) {
    return train::finetune(base, out, {.task = task, .data = file("t.csv", text)});
  };
  CHECK_REFUSED(on("text,label\na,x\nb,\n"), "line 3: \"label\" is empty");
  CHECK_REFUSED(on("text,label\na,x\nb,x\n"), "only one label");
  CHECK_REFUSED(on("text;label\na;1\nb;2\nc;1,2\n"), "give --problem");
  CHECK_REFUSED(on("premise,hypothesis,label\na,b,0\na,c,2\n", nn::Task::embed), "not scores");
  CHECK_REFUSED(on("text,one,two\na,x,y\n"), "--label-column");
  CHECK_REFUSED(on("text\na\n", nn::Task::embed), "--pair-column");
  CHECK_REFUSED(on("", nn::Task::answer), "no training for the task answer");
  CHECK_FALSE(std::filesystem::exists(out));
}

}  // namespace
}  // namespace reel::test
