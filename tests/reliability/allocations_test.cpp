#include "autograd/node.hpp"
#include "cpu/memory/faults.hpp"
#include "cpu/threads/parallel.hpp"
#include "io/scratch.hpp"
#include "optim/helpers.hpp"
#include "reliability/trainee.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

using detail::host::fail_allocation;

/// Runs `action` with its first allocation failing, then its second, and so on until it gets
/// through. Each failure must throw, leak nothing, and leave `is_intact` true. Returns their
/// number.
Dim fail_each_allocation(const std::function<void()>& action,
                         const std::function<bool()>& is_intact) {
  const auto live = [] { return std::pair(detail::live_nodes(), memory_stats().live_bytes); };
  for (Dim n = 1;; ++n) {
    const auto before = live();
    fail_allocation(n);
    const std::string message = error_of(action);
    const bool got_through = fail_allocation(0) > 0;
    CAPTURE(n, message);
    REQUIRE(message.find(got_through ? "no error" : "out of memory") != std::string::npos);
    if (got_through) return n - 1;
    REQUIRE(live() == before);
    REQUIRE(is_intact());
  }
}

struct UseMemoryLimit {
  explicit UseMemoryLimit(Dim bytes) { set_memory_limit(bytes); }
  ~UseMemoryLimit() { set_memory_limit(0); }
};

TEST_CASE("a training step in which any allocation fails can be taken again, to the same bits") {
  const UseSettings settings({.threads = GENERATE(1, 2)});
  Trainee straight;
  Trainee troubled;
  straight.train(0);
  straight.train(1);
  troubled.train(0);

  NamedTensors before = troubled.values();
  const auto unchanged = [&] { return same_tensors(troubled.values(), before); };
  Gradients gradients;
  CHECK(fail_each_allocation([&] { gradients = troubled.gradients(1); }, unchanged) > 50);
  for (optim::Optimizer* optimizer : troubled.state().optimizers) {
    before = troubled.values();
    CHECK(fail_each_allocation([&] { optimizer->step(gradients); }, unchanged) > 0);
  }
  CHECK(same_tensors(troubled.values(), straight.values()));
}

TEMPLATE_TEST_CASE("an optimizer's step is never left half done", "", ALL_OPTIMIZERS) {
  // One parameter is strided and one gradient is, so Adam takes both of its paths.
  const auto after_step = [](const auto& take_step) {
    const NamedTensors parameters{{"a", variable(normal(Key(0), {3, 3}))},
                                  {"b", variable(transpose(normal(Key(1), {3, 3})))},
                                  {"c", variable(normal(Key(2), {3, 3}))}};
    TestType optimizer(parameters);
    Gradients gradients = gradient_of(parameters.at("c"), transpose(normal(Key(3), {3, 3})));
    for (const char* name : {"a", "b"}) gradients.set(parameters.at(name), ones({3, 3}));
    clip_norm(gradients, 1);
    NamedTensors state = parameters;
    state.add_all(optimizer.state());
    take_step([&] { optimizer.step(gradients); }, state);
    return snapshot(state);
  };
  const NamedTensors troubled = after_step([](const auto& step, const NamedTensors& state) {
    const NamedTensors before = snapshot(state);
    CHECK(fail_each_allocation(step, [&] { return same_tensors(state, before); }) > 5);
  });
  CHECK(same_tensors(troubled, after_step([](const auto& step, const NamedTensors&) { step(); })));
}

TEST_CASE("a gradient that is not finite stops both of a model's optimizers, whichever it is for") {
  Trainee trainee;
  trainee.train(0);
  const NamedTensors before = trainee.values();
  for (const NamedTensor& entry : trainee.model.parameters()) {
    Gradients gradients = trainee.gradients(1);
    gradients.set(entry.tensor, full_like(entry.tensor, infinity));
    CHECK_REFUSED(trainee.muon.step(gradients), "not finite");
    CHECK_REFUSED(trainee.adam.step(gradients), "not finite");
  }
  CHECK(same_tensors(trainee.values(), before));
}

TEST_CASE_METHOD(Scratch, "a save in which any allocation fails leaves the last checkpoint") {
  const TrainingState state{{{"a", transpose(ones({2, 3}))}, {"b", transpose(ones({3, 2}))}}};
  CheckpointFolder(folder).save(state, {1});
  const auto has_the_first = [&] {
    return file_count() == 1 && CheckpointFolder(folder).restore(state).position->step == 1;
  };
  CHECK(fail_each_allocation([&] { CheckpointFolder(folder).save(state, {2}); }, has_the_first) >
        4);
  CHECK(file_count() == 2);
}

TEST_CASE_METHOD(Scratch, "a restore that runs out of memory changes nothing, and blames no file") {
  Trainee saved(1);
  CheckpointFolder checkpoints(folder);
  checkpoints.save(saved.state(), {0});
  saved.train(0);
  checkpoints.save(saved.state(), {1});
  Trainee other(2);
  const NamedTensors before = other.values();
  CHECK(fail_each_allocation([&] { checkpoints.restore(other.state()); },
                             [&] { return same_tensors(other.values(), before); }) >=
        before.size());
  CHECK(same_tensors(other.values(), saved.values()));
}

TEST_CASE("an assign that converts, or fills the caller's buffers, is never left half done") {
  std::vector<float> buffer(4);
  const NamedTensors destinations{
      {"a", zeros({2}, in_f64)}, {"b", wrap(&buffer[0], {2})}, {"c", wrap(&buffer[2], {2})}};
  const NamedTensors sources{{"a", f32({1, 2})}, {"b", f32({3, 4})}, {"c", f32({5, 6})}};
  const NamedTensors before = snapshot(destinations);
  CHECK(fail_each_allocation([&] { assign(destinations, sources); },
                             [&] { return same_tensors(destinations, before); }) >= 3);
  CHECK(buffer == std::vector<float>{3, 4, 5, 6});
}

TEST_CASE("a cache goes on as if a call in which any allocation failed had not been made") {
  const Trainee trainee;
  const nn::Transformer translator(
      nn::Scope::root(), {.vocab = Trainee::vocab, .stack = {.dim = 4, .depth = 1, .heads = 2}});
  const Tensor context = normal(Key(0), {2, 3, 4});
  const bool translates = GENERATE(false, true);
  const NoGrad no_grad;
  const Tensor swap = i64({1, 0});
  nn::Cache straight;
  nn::Cache troubled;
  // The first token makes the room, some find room to spare, and the others enlarge it.
  for (Dim length = 0; length < 5; ++length) {
    const Tensor ids = randint(Key(length), {2, 1}, 0, Trainee::vocab);
    const auto next = [&](nn::Cache& cache) {
      const nn::Pass pass = nn::Pass::inference();
      return translates ? translator.decode(ids, pass, {.context = context, .cache = &cache})
                        : trainee.model(ids, pass, {.cache = &cache});
    };
    const Tensor expected = next(straight);
    Tensor logits;
    CHECK(fail_each_allocation([&] { logits = next(troubled); },
                               [&] { return troubled.length() == length; }) > 10);
    CHECK(same_bits(logits, expected));
    straight.reorder(swap);
    fail_each_allocation([&] { troubled.reorder(swap); },
                         [&] { return troubled.length() == length + 1; });
  }
}

TEST_CASE("a tensor that would pass the memory limit is refused, with its size") {
  const Dim limit = memory_stats().live_bytes + 1'000'000;
  const UseMemoryLimit guard(limit);
  CHECK(memory_limit() == limit);
  const Tensor held = zeros({150'000});
  CHECK_REFUSED(zeros({100'001}), "400004 more bytes");
  CHECK_REFUSED(held + 1, "would pass the limit of " + std::to_string(limit));
  CHECK(zeros({100'000}).numel() == 100'000);
  CHECK_REFUSED(set_memory_limit(-1), "0 for none");
}

TEST_CASE("cached memory gives way to the memory limit") {
  zeros({4 << 20});
  const UseMemoryLimit guard(memory_stats().live_bytes + (1 << 20));
  CHECK(memory_stats().cached_bytes <= 1 << 20);
}

TEST_CASE("an exception in any task of a parallel loop reaches its caller", "[threads]") {
  const UseSettings settings({.threads = 3});
  for (Dim bad = 0; bad < 12; ++bad) {
    set_threads(3);
    const auto task = [&](Dim index) {
      if (index % 12 == bad) fail("task failed");
    };
    CHECK(count_path(Path::threaded, [&] {
            CHECK_REFUSED(detail::host::parallel_for(36, task), "task failed");
          }) == 1);
    CHECK(detail::host::available_threads() == 3);
  }
}

}  // namespace
}  // namespace reel::test
