#include <cmath>
#include <csignal>
#include <sstream>

#include "io/scratch.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

using train::Run;

/// Descends a parabola, and raises SIGTERM in the step with the index `stop_in`.
double descend(const std::string& folder, train::RunOptions options, Dim stop_in = -1) {
  const NamedTensors model{{"p", variable(f64({1}))}};
  optim::Adam adam(model, {.learning_rate = 0.1});
  options.steps = 4;
  options.stop_on_signals = true;
  Run run(folder, {model, {&adam}}, options);
  while (run.next()) {
    const Tensor loss = sum(square(model.at("p")));
    adam.step(backward(loss, model));
    run.log("loss", loss.item<double>());
    if (run.every(3)) run.log("p", model.at("p").item<double>());
    if (run.step() == stop_in) std::raise(SIGTERM);
  }
  return model.at("p").item<double>();
}

TEST_CASE_METHOD(Scratch, "a stopped run goes on to the weights and files of an unbroken one") {
  const double unbroken = descend(folder + "/whole", {});
  CHECK(std::abs(unbroken - 0.6039390606) < 1e-9);
  CHECK(read_lines(folder + "/whole/losses.csv")[2] == "2,0.810000,");

  CHECK_THROWS_AS(descend(path, {}, 0), train::Stopped);
  CHECK_REFUSED(descend(path, {}, 2), "stopped and saved after step 3");
  CHECK_REFUSED(descend(path, {.resume = false}), "holds this run at step 3; add --resume");
  CHECK_REFUSED(descend(path, {.identity = {{"seed", "2"}}}), "holds a different run");
  CHECK_REFUSED(descend(path, {}, 3), "stopped at the very end");
  std::ostringstream out;
  CHECK(descend(path, {.resume = false, .progress = {&out}}) == unbroken);
  CHECK(out.str().starts_with("This run has finished already"));
  for (const char* file : {"/losses.csv", "/losses.svg"}) {
    CHECK(read_text(path + file) == read_text(folder + "/whole" + file));
  }
}

TEST_CASE_METHOD(Scratch, "a run saves on time, and gives back its variables") {
  Dim place = 0;
  double scale = infinity;
  std::string note;
  Tensor order;
  const train::RunOptions options{
      .steps = 9,
      .identity = {{"seed", "1"}},
      .variables = {{"place", &place}, {"scale", &scale}, {"note", &note}, {"order", &order}},
      .checkpoint_every = 2};
  CHECK_FALSE(train::saved_identity(folder).has_value());
  for (Run run(folder, {}, options); run.next() && run.step() < 5;) {
    std::tie(place, scale, note, order) =
        std::tuple((Dim{1} << 60) + run.step(), 0.1, "é", i64({2, 0, 1}));
  }
  std::tie(place, scale, note, order) = std::tuple(0, 0, "", Tensor());
  CHECK(Run(folder, {}, options).step() == 4);
  CHECK(std::tuple(place, scale, note) == std::tuple((Dim{1} << 60) + 3, 0.1, std::string("é")));
  CHECK(same_bits(order, i64({2, 0, 1})));

  write_file(folder + "/checkpoints/step-000000004.safetensors", "damaged");
  CHECK(train::saved_identity(folder) == options.identity);
  CHECK(Run(folder, {}, options).step() == 2);
}

TEST_CASE_METHOD(Scratch, "a run that version 1 began goes on with its losses and its files") {
  CheckpointFolder(folder + "/checkpoints")
      .save({}, {.step = 2, .tensors = {{"run:losses", f64({3, 2})}, {"run:seconds", f64({7})}}});
  for (const char* name : {"/losses.csv", "/words.txt", "/best.safetensors"})
    write_file(folder + name, "old");
  CHECK_REFUSED(Run(folder, {}, {.steps = 3, .best = {"score"}}), "has its own best.safetensors");
  Run run(folder, {}, {.steps = 3, .outputs = {"words.txt"}});
  while (run.next()) run.log("loss", 1);
  CHECK(read_text(run.path("losses.csv")) == "step,loss\n1,3.000000\n2,2.000000\n3,1.000000\n");
  CHECK(run.seconds() >= 7);
}

TEST_CASE_METHOD(Scratch, "a run keeps its best weights, and stops early, across a restart") {
  const std::vector<double> scores{std::nan(""), 5, 4, 7, 7, 6, 2, 9};
  const NamedTensors weights{{"w", f64({0})}};
  const train::RunOptions options{.steps = 8, .checkpoint_every = 1, .best = {"accuracy", true, 3}};
  for (const Dim last : {5, 8}) {
    for (Run run(folder, {weights}, options); run.next() && run.step() < last;) {
      assign(weights.at("w"), run.step());
      CHECK(run.keep_best(scores[run.step()], weights) == (run.step() == 1 || run.step() == 3));
    }
  }
  Run run(folder, {weights}, options);
  CHECK_FALSE(run.next());
  CHECK(run.step() == 7);
  CHECK(std::pair(run.best()->step, run.best()->value) == std::pair<Dim, double>(4, 7));
  CHECK(load(run.path("best.safetensors")).at("w").item<double>() == 3);
  CHECK_REFUSED(run.log("accuracy", 1), "give 'accuracy' to keep_best");
  CHECK_REFUSED(Run(path, {}, {.steps = 1}).keep_best(1, weights), "no best.metric");
}

TEST_CASE_METHOD(Scratch, "of the scores of one step, the best is kept") {
  Run run(folder, {}, {.steps = 2, .best = {"error"}});
  REQUIRE(run.next());
  for (const double score : {std::nan(""), 5.0, 3.0, 4.0, 3.0}) {
    run.keep_best(score, {{"w", f64({score})}});
  }
  CHECK(load(run.path("best.safetensors")).at("w").item<double>() == 3);
  CHECK(run.metrics().csv() == "step,error\n1,3\n");
}

TEST_CASE_METHOD(Scratch, "resuming does not repeat what was logged above the loop") {
  for (const Dim last : {2, 3, 3}) {
    Run run(folder, {}, {.steps = 3, .checkpoint_every = 1, .best = {"error", false, 1}});
    run.keep_best(9, {{"w", f64({0})}});
    run.log("norm", 7);
    while (run.next() && run.step() < last) {
    }
    CHECK(run.step() == last);
    CHECK(run.metrics().csv() == "step,error,norm\n0,9,7\n");
  }
}

TEST_CASE_METHOD(Scratch, "more steps extend a run that took all of its own, and no other") {
  const auto steps_taken = [&](Dim steps, Dim finish_in = -1) {
    Dim taken = 0;
    for (Run run(folder, {}, {.steps = steps}); run.next(); ++taken) {
      if (run.step() == finish_in) run.finish();
    }
    return taken;
  };
  CHECK(steps_taken(2) == 2);
  CHECK(steps_taken(2) == 0);
  CHECK(steps_taken(5) == 3);
  CHECK(steps_taken(9, 5) == 1);
  CHECK(steps_taken(12) == 0);
}

TEST_CASE_METHOD(Scratch, "a run overwrites nothing that it did not write") {
  const train::RunOptions options{
      .steps = 1, .outputs = {"config.json"}, .tensorboard = true, .best = {"score"}};
  for (const std::string name : {"config.json", "losses.csv", "losses.svg", "best.safetensors",
                                 "tensorboard", "pytorch_model.bin"}) {
    write_file(folder + "/" + name, "precious");
    CHECK_REFUSED(Run(folder, {}, options),
                  name.ends_with(".bin") ? "holds a model" : "has its own " + name);
    CHECK(file_count() == 1);
    std::filesystem::remove(folder + "/" + name);
  }
  CHECK_REFUSED(Run(holding("x") + "/out", {}, options), "cannot make the folder");
  {
    const Run first(folder, {}, options);
    write_file(first.path("config.json"), "ours");
    CHECK_REFUSED(Run(folder, {}, options), "another process is training in " + folder);
  }
  CHECK_NOTHROW(Run(folder, {}, options));
  CHECK_REFUSED(Run(folder, {}, {.steps = 1, .outputs = {"file"}}), "has its own file");
}

TEST_CASE_METHOD(Scratch, "a file is free if nothing would be lost") {
  const auto is_ours = [](const std::string& file) { return read_text(file) == "ours"; };
  for (const std::string& free : {path, std::string("/dev/null"), std::string("/dev/stdout")}) {
    CHECK_NOTHROW(train::require_free_file(free));
  }
  CHECK_NOTHROW(train::require_free_file(holding("")));
  CHECK_NOTHROW(train::require_free_file(holding("ours"), is_ours));
  CHECK_REFUSED(train::require_free_file(holding("ours")), "is not an earlier output");
  CHECK_REFUSED(train::require_free_file(holding("\xFF"), is_ours), "is not an earlier output");
  CHECK_REFUSED(train::require_free_file(folder), "it is a folder");
  CHECK_REFUSED(train::require_free_file(folder + "/a/b"), "its folder does not exist");
}

volatile std::sig_atomic_t host_saw = 0;

TEST_CASE_METHOD(Scratch, "the host keeps its signals unless asked, and then gets them back") {
  const auto earlier = std::signal(SIGINT, [](int) { host_saw = host_saw + 1; });
  {
    Run unasked(folder + "/a", {}, {.steps = 1});
    std::raise(SIGINT);
    CHECK(host_saw == 1);
    std::optional<train::StopSignals> first(std::in_place);
    std::raise(SIGINT);
    Run run(folder + "/b", {}, {.steps = 1, .stop_on_signals = true});
    CHECK(first->caught() == SIGINT);
    first.reset();
    while (run.next()) CHECK(host_saw == 1);
    std::raise(SIGINT);
    CHECK(host_saw == 2);
  }
  std::signal(SIGINT, earlier);
}

}  // namespace
}  // namespace reel::test
