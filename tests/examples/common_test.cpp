#include <csignal>

#include "common/checkpoints.hpp"
#include "common/loss_files.hpp"
#include "io/scratch.hpp"

namespace reel::test {
namespace {

using example::Checkpoints;

TEST_CASE_METHOD(Scratch, "a stopped run gets back its losses and variables, but only on request") {
  const example::History history{{0.1, 1.0 / 3}, 2.5};
  Dim place = 0;
  double best = infinity;
  std::string note;
  Tensor order;
  const example::Run run{
      .out = folder,
      .variables = {{"place", &place}, {"best", &best}, {"note", &note}, {"order", &order}}};
  {
    Checkpoints checkpoints({}, run);
    std::tie(place, best, note, order) = std::tuple(Dim{1} << 60, 0.1, "é", i64({2, 0, 1}));
    std::raise(SIGTERM);
    CHECK_THROWS_AS(checkpoints.after_step(history), example::Stopped);
  }
  CHECK_THROWS_WITH(
      Checkpoints({}, run),
      folder + " holds this run at step 2; add --resume, or remove the folder to start again");

  std::tie(place, best, note, order) = std::tuple(0, 0, "", Tensor());
  const Checkpoints resumed({.resume = true}, run);
  CHECK(resumed.step() == 2);
  CHECK(resumed.history().losses == history.losses);
  CHECK(resumed.history().seconds == history.seconds);
  CHECK(std::tuple(place, best, note) == std::tuple(Dim{1} << 60, 0.1, std::string("é")));
  CHECK(same_bits(order, i64({2, 0, 1})));
}

TEST_CASE_METHOD(Scratch, "a process that does not write neither makes nor reads a file") {
  Checkpoints checkpoints({.every = 1}, {.out = folder, .writes = false});
  checkpoints.after_step({{1}});
  checkpoints.finish({{1}});
  CHECK(file_count() == 0);

  CheckpointFolder(folder + "/checkpoints", {.identity = {{"run", "another"}}}).save({}, {5});
  CHECK(Checkpoints({}, {.out = folder, .writes = false}).step() == 0);
}

TEST_CASE_METHOD(Scratch, "one run at a time trains in a folder") {
  std::optional<Checkpoints> first(std::in_place, example::CheckpointFlags(), example::Run{folder});
  CHECK_THROWS_WITH(Checkpoints({.resume = true}, {.out = folder}),
                    "another process is training in " + folder);
  first.reset();
  CHECK_NOTHROW(Checkpoints({.resume = true}, {.out = folder}));
}

TEST_CASE_METHOD(Scratch, "a model that came from no known run is not overwritten") {
  write_file(folder + "/model.safetensors", "precious");
  CHECK_THROWS_WITH(Checkpoints({.resume = true}, {.out = folder}),
                    folder + " holds a model but no checkpoint of this run; choose another --out");
}

TEST_CASE_METHOD(Scratch, "a name in a loss curve stays text") {
  example::write_losses(folder, {2, 1}, {"</text><a>&\x01", 1.5});
  path = folder + "/" + example::loss_curve_file;
  CHECK(bytes().find(">&#60;/text&#62;&#60;a&#62;&#38;\uFFFD 1.5000</text>") != std::string::npos);
}

}  // namespace
}  // namespace reel::test
