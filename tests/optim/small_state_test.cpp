#include <cmath>
#include <optional>

#include "io/scratch.hpp"
#include "ops/rounded_copy.hpp"
#include "optim/coded_moments.hpp"
#include "optim/helpers.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

using optim::AdamState;

/// This is no whole number of blocks, of tasks or of vectors.
constexpr Dim coded_size = 20'003;

/// A CodedTrainee has one parameter, whose gradients differ in size by a factor of e^3 within a
/// block.
struct CodedTrainee {
  explicit CodedTrainee(AdamState state, Dim size = coded_size)
      : p(variable(normal(Key(1), {size}))),
        optimizer(named(p), {.learning_rate = 0.01, .weight_decay = 0.1, .state = state}) {}

  CodedTrainee& train(Dim first, Dim end) {
    const Tensor sizes = exp(3 * uniform(Key(2), p.shape()));
    for (Dim step = first; step < end; ++step) {
      Gradients gradients = gradient_of(p, sizes * (uniform(Key(3).fold(step), p.shape()) - 0.3));
      clip_norm(gradients, 1);
      optimizer.step(gradients);
    }
    return *this;
  }

  Tensor p;
  optim::AdamW optimizer;
};

double mean_gap(const Tensor& a, const Tensor& b) {
  return mean(abs(cast(a, DType::f32) - cast(b, DType::f32))).item<double>();
}

Tensor decoded(optim::AdamW& optimizer, const std::string& buffer) {
  const NamedTensors state = optimizer.state();
  return detail::decoded_moment(state.at("p." + buffer), state.at("p." + buffer + "_units"));
}

TEST_CASE("AdamW's small state takes a half or a quarter, but for small and f64 parameters") {
  const auto bytes_of = [](const Tensor& p, AdamState state) {
    optim::AdamW optimizer(named(variable(p)), {.state = state});
    Dim bytes = 0;
    for (const NamedTensor& entry : optimizer.state().matching("p.mean*")) {
      bytes += entry.tensor.numel() * size_of(entry.tensor.dtype());
    }
    return bytes;
  };
  CHECK(bytes_of(zeros({64, 64}), AdamState::full) == 4096 * 8);
  CHECK(bytes_of(zeros({64, 64}), AdamState::bits16) == 4096 * 4 + 16 * 8);
  CHECK(bytes_of(zeros({64, 64}), AdamState::bits8) == 4096 * 2 + 16 * 8);
  CHECK(bytes_of(zeros({4095}), AdamState::bits8) == 4095 * 8);
  CHECK(bytes_of(zeros({4096}, in_f64), AdamState::bits8) == 4096 * 16);
  CHECK_REFUSED(bytes_of(zeros({1}), static_cast<AdamState>(3)), "full, bits16 or bits8");
}

TEST_CASE("the small state's steps follow those of the full one") {
  const Tensor start = CodedTrainee(AdamState::full).p;
  const Tensor full = CodedTrainee(AdamState::full).train(0, 40).p;
  const double moved = mean_gap(full, start);
  CHECK(mean_gap(CodedTrainee(AdamState::bits16).train(0, 40).p, full) < 2e-4 * moved);
  CHECK(mean_gap(CodedTrainee(AdamState::bits8).train(0, 40).p, full) < 0.04 * moved);
}

TEST_CASE("the small state's kernel agrees with its composition, on any target and threads") {
  const AdamState state = GENERATE(AdamState::bits16, AdamState::bits8);
  CodedTrainee composed(state);
  {
    const NoFusion no_fusion;
    CHECK(count_path(Path::adam, [&] { composed.train(0, 3); }) == 0);
  }
  for (const std::string& target : detail::vector_targets()) {
    CAPTURE(target);
    const UseSettings alone({.threads = 1, .vector_target = target});
    CodedTrainee fused(state);
    CHECK(count_path(Path::adam, [&] { fused.train(0, 3); }) == 3);
    // A value that lies at the edge of a code may be rounded to its neighbour.
    CHECK(mean_gap(fused.p, composed.p) < 1e-7);
    for (const char* name : {"p.mean", "p.mean_square"}) {
      CHECK(mean_gap(fused.optimizer.state().at(name), composed.optimizer.state().at(name)) < 0.02);
    }
    const UseSettings three({.threads = 3});
    CHECK(same_bits(CodedTrainee(state).train(0, 3).p, fused.p));
  }
}

TEST_CASE("a mean square in 8 bits fades at its rate, though a step is less than a code") {
  const Tensor p = variable(zeros({4096}));
  optim::AdamW optimizer(named(p), {.state = AdamState::bits8});
  // The first element of each block keeps its unit from fading with the others.
  const Tensor is_first = reshape(expand(arange(0, 256) == 0, {16, 256}), {-1});
  optimizer.step(gradient_of(p, where(is_first, full({}, 30), 15)));
  const Gradients steady = gradient_of(p, cast(is_first, DType::f32));
  for (int step = 0; step < 700; ++step) optimizer.step(steady);
  const Tensor others =
      slice(reshape(square(decoded(optimizer, "mean_square")), {16, 256}), 1, 1, 256);
  CHECK(std::abs(mean(others).item<double>() / (0.225 * std::pow(0.999, 700)) - 1) < 0.12);
}

TEST_CASE("in the small state, zeros stay zeros and a huge gradient spoils no neighbour") {
  std::optional<NoFusion> no_fusion;
  if (GENERATE(false, true)) no_fusion.emplace();
  const AdamState state = GENERATE(AdamState::bits16, AdamState::bits8);
  const Tensor p = variable(ones({4096}));
  optim::AdamW optimizer(named(p), {.learning_rate = 0.01, .weight_decay = 0, .state = state});
  const Tensor first = pad(f32({1e30, 1, 1e-6, 0}), {{.after = 4092}});
  optimizer.step(gradient_of(p, first));
  for (int step = 0; step < 9; ++step) optimizer.step(gradient_of(p, zeros_like(p)));
  CHECK(all(is_finite(p)).item<bool>());
  CHECK(all(abs(slice(p, 0, 1, 3) - 1) < 0.1).item<bool>());
  CHECK(all(slice(p, 0, 3, 4096) == 1).item<bool>());
  CHECK(all(slice(decoded(optimizer, "mean_square"), 0, 3, 4096) == 0).item<bool>());
}

TEST_CASE("a checkpoint of the small state resumes to the same bits, and only with that state") {
  const AdamState state = GENERATE(AdamState::bits16, AdamState::bits8);
  const Scratch scratch;
  CheckpointFolder folder(scratch.path);
  CodedTrainee straight(state);
  straight.train(0, 2);
  folder.save({named(straight.p), {&straight.optimizer}}, {.step = 2});

  CodedTrainee resumed(state);
  folder.restore({named(resumed.p), {&resumed.optimizer}});
  CHECK(same_bits(resumed.train(2, 4).p, straight.train(2, 4).p));
  for (const NamedTensor& entry : resumed.optimizer.state()) {
    CHECK(same_bits(entry.tensor, straight.optimizer.state().at(entry.name)));
  }

  const bool is_16 = state == AdamState::bits16;
  for (const AdamState kind : {AdamState::full, is_16 ? AdamState::bits8 : AdamState::bits16}) {
    CodedTrainee other(kind);
    CHECK_REFUSED(folder.restore({named(other.p), {&other.optimizer}}),
                  is_16 ? "AdamW's state in 16 bits" : "AdamW's state in 8 bits");
    CHECK(same_bits(other.p, CodedTrainee(kind).p));
  }
}

TEST_CASE("a strided parameter has the small state too") {
  const Tensor values = normal(Key(1), {70, 90});
  const auto trained = [&](const Tensor& p) {
    optim::AdamW optimizer(named(p), {.learning_rate = 0.01, .state = AdamState::bits8});
    for (int step = 0; step < 2; ++step) optimizer.step(gradient_of(p, transpose(values)));
    return p;
  };
  CHECK(mean_gap(trained(variable(transpose(clone(values)))),
                 trained(variable(clone(transpose(values))))) < 1e-7);
}

TEST_CASE("a step refreshes the bf16 copy of a parameter in its own pass") {
  const Tensor p = variable(normal(Key(1), {41, 101}));
  const auto check_refreshes = [&](optim::Optimizer&& optimizer) {
    const Tensor before = clone(detail::rounded_copy(p));
    optimizer.step(gradient_of(p, normal(Key(2), p.shape())));
    const Tensor copy = detail::current_rounded_copy(p);
    REQUIRE(copy.defined());
    CHECK(same_bits(copy, cast(detach(p), DType::bf16)));
    CHECK_FALSE(same_bits(copy, before));
  };
  check_refreshes(optim::Adam(named(p), {.learning_rate = 0.1}));
  check_refreshes(optim::AdamW(named(p), {.learning_rate = 0.1, .state = AdamState::bits8}));
  check_refreshes(optim::SGD(named(p), {.learning_rate = 0.1}));
  check_refreshes(optim::Muon(named(p), {.learning_rate = 0.1}));
}

}  // namespace
}  // namespace reel::test
