#include <future>

#include "io/files.hpp"
#include "io/scratch.hpp"
#include "reliability/trainee.hpp"

namespace reel::test {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

Names names_in(const std::string& folder) {
  const std::vector<std::string> names = detail::names_in(folder);
  return {names.begin(), names.end()};
}

/// A folder with checkpoints of one number, which is 10 at step 1 and 20 at step 2.
struct TwoSaves : Scratch {
  TwoSaves() {
    for (const Dim step : {1, 2}) {
      assign(x, 10 * step);
      CheckpointFolder(folder).save(state, {step, {{"note", "abc"}}});
    }
    assign(x, 0);
    path = folder + "/step-000000002.safetensors";
  }

  const Tensor x = zeros({1});
  const TrainingState state{{{"x", x}}};
};

TEST_CASE_METHOD(Scratch, "a run restored after every step ends on the bits of a straight one") {
  Trainee straight;
  for (Dim step = 0; step < 5; ++step) {
    Trainee resumed(step + 1);
    CheckpointFolder checkpoints(folder + "/made/on/demand/");
    const Restored restored = checkpoints.restore(resumed.state());
    CHECK(restored.position.has_value() == (step > 0));
    CHECK(restored.position.value_or(RunPosition()).step == step);
    straight.train(step);
    resumed.train(step);
    CHECK(same_tensors(resumed.values(), straight.values()));
    checkpoints.save(resumed.state(), {step + 1});
  }
}

TEST_CASE_METHOD(Scratch, "a restore outlasts saves that remove what it was about to read") {
  constexpr Dim steps = 300;
  CheckpointFolder writer(folder, {.keep = 1});
  const auto save_step = [&](Dim step) { writer.save({{{"x", full({1}, step)}}}, {step}); };
  save_step(0);
  auto saving = std::async(std::launch::async, [&] {
    for (Dim step = 1; step <= steps; ++step) save_step(step);
  });
  const Tensor x = zeros({1});
  Dim wrong = 0;
  while (saving.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    const Restored restored = CheckpointFolder(folder).restore({{{"x", x}}});
    wrong += !restored.position || restored.position->step != static_cast<Dim>(x.item<float>());
  }
  saving.get();
  CHECK(wrong == 0);
}

TEST_CASE_METHOD(Scratch, "a user's own values and tensors come back, whatever their names") {
  const Tensor x = ones({2});
  const RunPosition saved{7,
                          {{"best", "0.25"}, {"reel.crc32", "mine"}, {"\"é\"\n", "a\\b"}},
                          {{"x", i64({3, 1, 2})}, {"empty", zeros({0})}}};
  CheckpointFolder(folder).save({{{"x", x}}}, saved);
  const RunPosition position = CheckpointFolder(folder).restore({{{"x", x}}}).position.value();
  CHECK(position.step == 7);
  CHECK(position.values == saved.values);
  CHECK(same_tensors(position.tensors, saved.tensors));
}

TEST_CASE_METHOD(Scratch, "version 1 of a checkpoint is a safetensors file with these names") {
  const NamedTensors model{{"w", variable(ones({2}))}};
  optim::SGD optimizer(model, {.momentum = 0.9});
  CheckpointFolder checkpoints(folder, {.identity = {{"seed", "1"}}});
  checkpoints.save({model, {&optimizer}}, {12, {{"epoch", "3"}}, {{"order", i64({1, 0})}}});
  const std::string file = folder + "/step-000000012.safetensors";
  CHECK(checkpoints.files() == std::vector{file});
  CHECK(load_metadata(file) == Metadata{{"checkpoint.format", "1"},
                                        {"checkpoint.step", "12"},
                                        {"identity.seed", "1"},
                                        {"value.epoch", "3"}});
  CHECK(same_tensors(load(file), {{"w", ones({2})},
                                  {"reel.optimizer.0.w.momentum", zeros({2})},
                                  {"reel.optimizer.0.w.step", i64({0}, {})},
                                  {"reel.user.order", i64({1, 0})}}));
}

TEST_CASE_METHOD(Scratch, "only the newest checkpoints are kept, and other files are left alone") {
  write_file(folder + "/step-1.safetensors", "mine");
  CheckpointFolder checkpoints(folder, {.keep = 3});
  for (const Dim step : {0, 5, 5, 999'999'999, 1'000'000'000}) checkpoints.save({}, {step});
  CHECK(names_in(folder) == Names{"step-1.safetensors", "step-000000005.safetensors",
                                  "step-999999999.safetensors", "step-1000000000.safetensors"});
  CHECK(checkpoints.files().back() == folder + "/step-1000000000.safetensors");
}

TEST_CASE_METHOD(TwoSaves,
                 "a checkpoint cut at any length is reported, and the one before is used") {
  const std::string whole = bytes();
  for (std::size_t length = 0; length < whole.size(); ++length) {
    holding(whole.substr(0, length));
    const Restored restored = CheckpointFolder(folder).restore(state);
    REQUIRE(restored.damaged.size() == 1);
    CHECK(restored.damaged[0].find(path) != std::string::npos);
    CHECK(restored.position->step == 1);
    CHECK(x.item<float>() == 10);
  }
}

TEST_CASE_METHOD(TwoSaves, "no flipped bit, in the metadata either, gives a wrong restore") {
  const std::string whole = bytes();
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << bit % 8));
    holding(flipped);
    const Restored restored = CheckpointFolder(folder).restore(state);
    CAPTURE(bit);
    CHECK(restored.position->step == 2 - std::ssize(restored.damaged));
    CHECK(x.item<double>() == 10 * restored.position->step);
    CHECK(restored.position->values == Metadata{{"note", "abc"}});
  }
}

TEST_CASE_METHOD(TwoSaves, "a damaged checkpoint is set aside, and pushes out no whole one") {
  holding("junk");
  CheckpointFolder checkpoints(folder);
  if (GENERATE(false, true)) checkpoints.restore(state);
  checkpoints.save(state, {3});
  CHECK(names_in(folder) == Names{"step-000000001.safetensors", "step-000000003.safetensors",
                                  "step-000000002.safetensors.damaged"});
}

TEST_CASE_METHOD(TwoSaves, "a folder with only damaged checkpoints is not taken for a new run") {
  holding("junk");
  write_file(folder + "/step-000000001.safetensors", "");
  CHECK_REFUSED(CheckpointFolder(folder).restore(state), "is whole; '" + path + "' is damaged");
  CHECK(x.item<float>() == 0);
}

TEST_CASE_METHOD(TwoSaves, "a newer format, or a renamed file, is refused and not passed over") {
  save({}, path, {.metadata = {{"checkpoint.format", "2"}}});
  CHECK_REFUSED(CheckpointFolder(folder).restore(state), "use a newer reel");
  CHECK_REFUSED(CheckpointFolder(folder).save(state, {3}), "use a newer reel");
  fs::rename(folder + "/step-000000001.safetensors", path);
  CHECK_REFUSED(CheckpointFolder(folder).restore(state), "holds step 1");
}

TEST_CASE_METHOD(TwoSaves, "a checkpoint in a newer file format is not taken for a damaged one") {
  std::string newer = bytes();
  for (const std::string key : {R"("reel.format":")", R"("checkpoint.format":")"}) {
    newer.at(newer.find(key) + key.size()) = '2';
  }
  holding(newer);
  CHECK_REFUSED(CheckpointFolder(folder).restore(state), "use a newer reel");
  CHECK_REFUSED(CheckpointFolder(folder).save(state, {3}), "use a newer reel");
  CHECK(bytes() == newer);
}

TEST_CASE_METHOD(Scratch, "a different run is refused, with what differs") {
  const Tensor x = ones({1});
  CheckpointFolder(folder, {.identity = {{"dim", "8"}, {"old", ""}, {"seed", "1"}}})
      .save({{{"x", zeros({1})}}}, {1});
  CheckpointFolder other(folder, {.identity = {{"dim", "8"}, {"new", "a"}, {"seed", "2"}}});
  const char* differences =
      "run: new is not set there and 'a' here; old is '' there and not set here; seed is '1' there "
      "and '2' here";
  CHECK_REFUSED(other.restore({{{"x", x}}}), differences);
  CHECK_REFUSED(other.save({{{"x", x}}}, {2}), differences);
  CHECK(x.item<float>() == 1);
  CHECK(file_count() == 1);
}

TEST_CASE_METHOD(TwoSaves, "a run that starts again cannot save behind its own checkpoints") {
  CHECK_REFUSED(CheckpointFolder(folder).save(state, {1}), "has reached step 2");
  CheckpointFolder(folder).restore(state);
  CHECK(x.item<float>() == 20);
}

TEST_CASE_METHOD(Scratch, "a checkpoint that does not fit changes nothing") {
  Trainee saved(1);
  saved.train(0);
  CheckpointFolder checkpoints(folder);
  checkpoints.save(saved.state(), {1});
  Trainee other(2);
  const NamedTensors before = other.values();
  CHECK_REFUSED(checkpoints.restore({other.model.state(), {&other.muon}}),
                "more optimizers than the 1 given");
  CHECK_REFUSED(checkpoints.restore({other.model.state(), {&other.adam, &other.muon}}), "missing");
  CHECK(same_tensors(other.values(), before));
}

TEST_CASE_METHOD(Scratch, "what cannot be a checkpoint is refused, and no file is left") {
  CheckpointFolder checkpoints(folder);
  CHECK_REFUSED(CheckpointFolder(""), "path is empty");
  CHECK_REFUSED(CheckpointFolder(folder, {.keep = 0}), "keep must be at least 1");
  CHECK_REFUSED(checkpoints.save({}, {-1}), "must not be negative");
  CHECK_REFUSED(checkpoints.save({{}, {nullptr}}, {}), "optimizer 0 is null");
  CHECK_REFUSED(checkpoints.save({{{"reel.user.x", ones({})}}}, {}), "reserved");
  CHECK_REFUSED(checkpoints.save({}, {0, {{"bytes", "\xFF"}}}), "UTF-8");
  CHECK(file_count() == 0);
  CHECK_REFUSED(CheckpointFolder(holding("a file")).restore({}), "Not a directory");
}

}  // namespace
}  // namespace reel::test
