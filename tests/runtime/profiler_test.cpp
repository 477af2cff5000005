#include <numeric>
#include <thread>

#include "support/checks.hpp"

using namespace reel;
using namespace reel::test;

namespace {

ProfileRow row_named(const std::vector<ProfileRow>& rows, const std::string& name) {
  const auto found = std::find_if(rows.begin(), rows.end(),
                                  [&](const ProfileRow& row) { return row.name == name; });
  return found == rows.end() ? ProfileRow{} : *found;
}

double total_seconds(const std::vector<ProfileRow>& rows) {
  return std::accumulate(rows.begin(), rows.end(), 0.0,
                         [](double total, const ProfileRow& row) { return total + row.seconds; });
}

}  // namespace

TEST_CASE("the profiler counts calls, FLOPs and bytes by op and by module") {
  const nn::Linear layer(nn::Scope::root()["head"], 16, 8, {.bias = false});
  const Tensor x = ones({4, 16});
  Profiler profiler;
  backward(sum(layer(x)) + sum(layer(x)), layer.parameters());
  profiler.stop();
  layer(x);

  const double product = 2 * 4 * 16 * 8;
  const ProfileRow forward = row_named(profiler.by_op(), "linear");
  CHECK(forward.calls == 2);
  CHECK(forward.flops == 2 * product);
  CHECK(forward.bytes == 2 * 4 * (4 * 16 + 8 * 16 + 4 * 8));
  CHECK(row_named(profiler.by_op(), "backward of linear").flops == 2 * product);
  const ProfileRow module = row_named(profiler.by_module(), "head");
  CHECK(module.calls == 2);
  CHECK(module.flops == 4 * product);
  CHECK(std::abs(total_seconds(profiler.by_op()) - total_seconds(profiler.by_module())) < 1e-9);
}

TEST_CASE("a composed op is one row of a profile") {
  const Tensor x = ones({4, 16});
  const Profiler profiler;
  softmax(x);
  REQUIRE(profiler.by_op().size() == 1);
  CHECK(profiler.by_op()[0].name == "softmax");
}

TEST_CASE("a profile counts only the scores that causal attention needs") {
  const Tensor x = ones({1, 1, 3, 8});
  const Profiler profiler;
  attention(x, x, x, {.causal = true});
  CHECK(row_named(profiler.by_op(), "attention").flops == 6 * 2 * (8 + 8));
}

TEST_CASE("a profile's table and trace name the ops, the modules and the memory") {
  const nn::Linear layer(nn::Scope::root()["a \"quoted\" name"], 16, 8);
  const Profiler profiler;
  layer(ones({4, 16}));
  for (const char* text : {"GFLOP/s", "linear", "quoted", "at the peak"}) {
    CHECK(profiler.table().find(text) != std::string::npos);
  }
  for (const char* text : {R"({"traceEvents":[)", R"("name":"linear")", R"(a \"quoted\" name)",
                           R"("name":"memory")"}) {
    CHECK(profiler.chrome_trace().find(text) != std::string::npos);
  }
}

TEST_CASE("a profiler sees its own thread alone, outlives an error, and refuses a second") {
  const Profiler profiler;
  std::thread([] { ones({2}); }).join();
  CHECK(profiler.by_op().empty());
  CHECK_REFUSED(zeros({-1}), "negative");
  ones({2});
  CHECK(row_named(profiler.by_op(), "ones").calls == 1);
  CHECK_REFUSED(Profiler(), "another profiler");
}
