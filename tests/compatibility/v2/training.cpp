#include <sstream>

#include "expect.hpp"

namespace reel::compatibility::v2 {
namespace {

void use_tables() {
  write_file("t.csv", "text;label;x;tags\na;b;1,5;p|q\n\nc;d;2;\n");
  const auto table = train::Table::read(
      "t.csv", {.columns = {"text"}, .header = true, .delimiter = ';', .quoted = true});
  expect(table.size() == 2 && table.columns().size() == 4 && table.has("X") && table.line(1) == 4);
  expect(table.texts("text")[1] == "c" && table.labels("label")[0] == "b" &&
         table.numbers("x")[0] == 1.5);
  expect(table.lists("tags")[0].size() == 2 && table.raw("x")[1] == "2" &&
         !table.has_lists("tags"));
  expect(table.select({1}).size() == 1 && train::Table::parse("a\n1\n", "a.csv").size() == 1);
  expect(train::is_table("", "t.csv", {}) &&
         train::hold_out(Key(1), table, 0.5).training.size() == 1);
  const train::TableTexts texts =
      train::read_texts("t.csv", {.text = "text", .pair = "label", .labels = {}});
  expect(texts.texts.size() == texts.pairs.size() && texts.lines[1] == 4 &&
         texts.blank_lines[0] == 3);

  write_file("t.conll", "Anna B-PER\nsat O\n");
  const train::TaggedSentence sentence = train::read_tagged("t.conll")[0];
  expect(sentence.words[1] == "sat" && sentence.tags[0] == "B-PER" && sentence.line == 1);
  write_file("q.csv", "question,context,answer\nwho,anna sat,anna\n");
  const train::Questions asked = train::read_questions("q.csv");
  expect(asked.questions[0] == "who" && asked.contexts.size() == 1 &&
         asked.answers[0][0] == "anna");
}

void use_batches() {
  expect(train::Shuffle(Key(1), 5).per_epoch() == 5 &&
         train::Batches(Key(1), 5, 2).per_epoch() == 3);
  expect(train::Batches::by_length(Key(1), {3, 1}, 2).at(0).size() == 2);
  const train::Split<Tensor> parts = train::hold_out_end(arange(0, 10), 0.2);
  expect(parts.validation, {8, 9});
  const train::TokenWindows windows(Key(1), parts.training,
                                    {.batch = 2, .context = 3, .device = cpu()});
  const train::WindowBatch batch = windows.at(windows.per_epoch());
  expect(is_near(batch.inputs + 1, batch.targets));
}

void use_runs() {
  const NamedTensors weights{{"w", variable(ones({2}))}};
  optim::AdamW adam(weights, {.state = optim::AdamState::full});
  Dim seen = 0;
  std::ostringstream shown;
  train::require_run_folder("run", {"mine.txt"});
  train::Run run("run", {weights, {&adam}},
                 {.steps = 9,
                  .identity = {{"data", train::fingerprint("text")}},
                  .outputs = {"mine.txt"},
                  .variables = {{"seen", &seen}},
                  .checkpoint_every = 1,
                  .keep = 1,
                  .resume = false,
                  .stop_on_signals = false,
                  .progress = {.stream = &shown, .per_step = 2, .unit = "rows", .label = "step"},
                  .tensorboard = true,
                  .best = {.metric = "score", .higher_is_better = true, .patience = 2}});
  while (run.next()) {
    run.log("loss", 1);
    if (run.every(1)) run.keep_best(static_cast<double>(-++seen), weights);
  }
  run.note("done");
  run.set_level({.name = "chance", .value = 1});
  expect(run.step() == 3 && run.best()->step == 1 && run.best()->value == -1 && run.seconds() >= 0);
  expect(run.metrics().series("loss").size() == 3 && shown.str().ends_with("done\n"));
  expect(train::saved_identity("run")->contains("data") &&
         load(run.path("best.safetensors")).size() == 1);
  expect_error([] { train::require_free_file("run/losses.csv"); });
  expect_error([] { train::require_free_folder("run", {"losses.csv"}); });

  train::Run stopped("stopped", {weights}, {.steps = 1});
  try {
    stopped.stop(2);
  } catch (const train::Stopped& stop) {
    expect(stop.status() == 130);
  }
}

void use_pieces() {
  train::Metrics metrics;
  metrics.add("loss", 1, 2);
  expect(metrics.names().size() == 1 && metrics.smoothed("loss") == 2 &&
         metrics.csv().starts_with("step,loss\n1,2"));
  expect(metrics.svg(train::Level{"<", 1}).find(train::escape_xml("<")) != std::string::npos);
  train::Progress progress(2, {});
  progress.update(1, "half");
  progress.note("nothing is printed");
  train::TensorBoard("events", 0).add("loss", 1, 2);
  const train::StopSignals signals;
  expect(signals.caught() == 0 && progress.seconds() >= 0);
}

}  // namespace

void use_training() {
  use_tables();
  use_batches();
  use_runs();
  use_pieces();
}

}  // namespace reel::compatibility::v2
