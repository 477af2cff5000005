#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "io/scratch.hpp"
#include "reel/train.hpp"

namespace reel::test {
namespace {

TEST_CASE("metrics make a table with a column each, whose names stay text") {
  train::Metrics metrics;
  metrics.add("loss", 1, 2);
  metrics.add("loss", 2, 9);
  metrics.add("loss", 2, 1.0 / 3);
  metrics.add("=a,\"b\"", 0, 1e-7);
  metrics.add("accuracy", 2, 0.5);
  CHECK(metrics.csv() ==
        "step,loss,\"'=a,\"\"b\"\"\",accuracy\n0,,1e-07,\n1,2.000000,,\n2,0.333333,,0.5\n");
  CHECK_REFUSED(metrics.add("loss", 1, 0), "'loss' has reached step 2");
  for (Dim step = 1; step <= 30; ++step) metrics.add("step", step, static_cast<double>(step));
  CHECK(metrics.smoothed("step") == 29);
}

TEST_CASE("a chart draws the losses that are finite, and its names stay text") {
  train::Metrics metrics;
  CHECK(metrics.svg().ends_with("</svg>\n"));
  Dim step = 0;
  for (const double loss : {2.0, infinity, std::nan(""), 1.0}) metrics.add("loss", ++step, loss);
  metrics.add("validation loss", 4, 1.25);
  metrics.add("accuracy", 4, 100);
  const std::string svg = metrics.svg(train::Level{"</text><a>&\x01", 1.5});
  for (const char* part : {"points=\"222.0,44.0 696.0,368.0 \"", ">validation loss 1.2500<",
                           ">&#60;/text&#62;&#60;a&#62;&#38;\uFFFD 1.5000</text>"}) {
    CAPTURE(svg, part);
    CHECK(svg.find(part) != std::string::npos);
  }
  CHECK(svg.find("nan") == std::string::npos);
}

TEST_CASE_METHOD(Scratch, "an event file has TensorBoard's records, and a later one sorts last") {
  train::TensorBoard(folder).add("first", 1, 0);
  train::TensorBoard(folder, 300).add("loss", 300, 1.5);
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) files.insert(entry.path());
  REQUIRE(files.size() == 2);
  path = *files.rbegin();
  using namespace std::string_literals;
  // The first record's length and masked CRC-32C, and then each record's fields after its time.
  CHECK(bytes().starts_with("\x1A\x00\x00\x00\x00\x00\x00\x00\x12\x9B\xD8\x2D"s));
  for (const std::string& fields : {"\x10\0\x1A\x0D"
                                    "brain.Event:2"s,
                                    "\x10\xAC\x02\x3A\x02\x08\x01"s,
                                    "\x10\xAC\x02\x2A\x0D\x0A\x0B\x0A\x04loss\x15\0\0\xC0\x3F"s}) {
    CHECK(bytes().find(fields) != std::string::npos);
  }
}

TEST_CASE("off a terminal, progress is a line after the first step and each tenth") {
  std::ostringstream out;
  train::Progress progress(100, {&out, 8, "texts"}, 75, 3600);
  for (Dim done = 76; done <= 100; ++done) progress.update(done, "loss 1");
  progress.note("over");
  // The speed and the times are whatever they were.
  const std::string pattern =
      "step  76/100  loss 1  * texts/s  *:* left\nstep  80/100 *left\nstep  90/100 *left\n"
      "step 100/100 * took 1:0*\nover\n";
  const std::string text = out.str();
  CAPTURE(text);
  CHECK(fnmatch(pattern.c_str(), text.c_str(), 0) == 0);
  CHECK(std::count(text.begin(), text.end(), '\n') == 5);
}

TEST_CASE("an exponential average weighs the updates by powers of its decay") {
  const NamedTensors weights{
      {"w", variable(f64({100}))}, {"narrow", cast(f32({0}), DType::bf16)}, {"count", i64({0})}};
  train::ExponentialAverage average(weights, 0.5);
  train::ExponentialAverage resumed(weights, 0.5);
  for (const Dim value : {1, 2, 4}) {
    for (const NamedTensor& entry : weights)
      assign(entry.tensor, cast(i64({value}), entry.tensor.dtype()));
    assign(resumed.state(), average.state());
    average.update();
    resumed.update();
  }
  CHECK_CLOSE(average.weights().at("w"), f64({(0.25 * 1 + 0.5 * 2 + 4) / 1.75}), 1e-15);
  CHECK_CLOSE(average.weights().at("narrow"), f32({3}), 1e-6);
  CHECK(same_bits(average.weights().at("count"), i64({4})));
  CHECK(same_bits(resumed.weights().at("w"), average.weights().at("w")));
  CHECK_REFUSED(train::ExponentialAverage(weights, 1), "[0, 1)");
}

}  // namespace
}  // namespace reel::test
