// The checks that every sample goes through. To test a new op, add a line to a *_samples.cpp.
#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "ops/evaluate.hpp"
#include "support/checks.hpp"
#include "support/opaque_backend.hpp"
#include "support/sanitized.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

constexpr std::initializer_list<DType> dtypes = {DType::f32, DType::f64};

void for_samples_of_any_size(const std::function<void(const Sample&)>& check) {
  // The test of threads shows that their number changes nothing.
  const UseSettings alone({.threads = 1});
  for (const auto family :
       {elementwise_samples, layout_samples, reduction_samples, layer_samples, array_samples}) {
    for (const Sample& sample : family()) {
      INFO(sample.name());
      CHECK_NOTHROW(check(sample));
    }
  }
}

/// Under a sanitizer, the large samples are left to the test of threads.
void for_each_sample(const std::function<void(const Sample&)>& check) {
  for_samples_of_any_size([&](const Sample& sample) {
    if (!is_sanitized || !sample.is_threaded) check(sample);
  });
}

bool has_reals(const Tensors& tensors) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [](const Tensor& x) { return is_floating(x.dtype()); });
}

/// Checks each floating input along one random direction, in place of element by element.
double directional_gradcheck(const Sample& sample, const Tensors& inputs, Dim order) {
  Tensors directions;
  for (const Tensor& x : inputs) {
    directions.push_back(normal(Key(2).fold(std::ssize(directions)), x.shape(), in_f64));
  }
  const auto moved = [&](const Tensors& distances) {
    Tensors x = inputs;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (is_floating(x[i].dtype())) x[i] = x[i] + distances[i] * directions[i];
    }
    return sample.op(x);
  };
  return gradcheck(moved, Tensors(inputs.size(), zeros({}, in_f64)), {.order = order});
}

TEST_CASE("derivatives match finite differences to the second order, and the third if fused") {
  for_each_sample([](const Sample& sample) {
    const Tensors inputs = sample.draw(DType::f64);
    if (!has_reals(inputs) || !has_reals({sample.op(inputs)})) return;
    Dim elements = 0;
    for (const Tensor& x : inputs) elements += x.numel();
    const double error =
        elements > 1000 ? directional_gradcheck(sample, inputs, 2)
                        : gradcheck(sample.op, inputs, {.order = sample.kernels.empty() ? 2 : 3});
    CHECK(error <= 1e-6);
  });
}

TEST_CASE("a fused op runs its kernels, and under NoFusion its composition") {
  for_each_sample([](const Sample& sample) {
    for (const DType dtype : dtypes) {
      for (const Path kernel : sample.kernels) {
        CAPTURE(dtype, kernel);
        const auto run = [&] { evaluate(sample, sample.draw(dtype)); };
        CHECK(count_path(kernel, run) > 0);
        const NoFusion composed;
        CHECK(count_path(kernel, run) == 0);
      }
    }
  });
}

TEST_CASE("a composition in f32 agrees with itself in f64") {
  const NoFusion composed;
  for_each_sample([](const Sample& sample) {
    const Tensors inputs = sample.draw(DType::f32);
    check_agreement(evaluate(sample, inputs), expected_of(sample, inputs), DType::f32);
  });
}

TEST_CASE("every vector target and matrix engine agrees with the composition") {
  for_each_sample([](const Sample& sample) {
    const Tensors expected = expected_of(sample, sample.draw(DType::f64));
    for (const DType dtype : dtypes) {
      const Tensors inputs = sample.draw(dtype);
      for (const std::string& target : detail::vector_targets()) {
        for (const bool blas_only : {false, true}) {
          CAPTURE(target, blas_only);
          const UseSettings settings({.vector_target = target, .blas_only = blas_only});
          REQUIRE(cpu_info().vector_target == target);
          for (const Tensor& x : expected) poison_memory_like(cast(x, dtype));
          check_agreement(evaluate(sample, inputs), expected, dtype);
        }
      }
    }
  });
}

TEST_CASE("products go to the microkernel, or all to OpenBLAS when asked") {
  for_each_sample([](const Sample& sample) {
    if (!sample.is_product) return;
    const auto run = [&] { evaluate(sample, sample.draw(DType::f32)); };
    {
      const UseSettings settings({.blas_only = false});
      CHECK((count_path(Path::microkernel, run) > 0) == cpu_info().tile_kernel);
    }
    const UseSettings settings({.blas_only = true});
    CHECK(count_path(Path::openblas, run) > 0);
    CHECK(count_path(Path::microkernel, run) == 0);
  });
}

TEST_CASE("1, 2 and 3 threads give the same bits") {
  for_samples_of_any_size([](const Sample& sample) {
    for (const DType dtype : dtypes) {
      for (const bool blas_only : {false, true}) {
        const Tensors inputs = sample.draw(dtype);
        Tensors alone;
        for (const Dim threads : {1, 2, 3}) {
          CAPTURE(dtype, blas_only, threads);
          const UseSettings settings({.threads = threads, .blas_only = blas_only});
          Tensors results;
          const Dim shared =
              count_path(Path::threaded, [&] { results = evaluate(sample, inputs); });
          if (threads == 1 || sample.is_threaded) CHECK((shared > 0) == (threads > 1));
          if (threads == 1) alone = results;
          CHECK(std::equal(results.begin(), results.end(), alone.begin(), alone.end(), same_bits));
        }
      }
    }
  });
}

TEST_CASE("strided inputs and seeds give what their contiguous copies give") {
  for_each_sample([](const Sample& sample) {
    const Tensors drawn = sample.draw(DType::f64);
    for (Dim first = 0; first < layout_count; ++first) {
      // All in one layout, and then each in another.
      for (const Dim step : {0, 2}) {
        CAPTURE(first, step);
        const auto layout = [&](Dim place) {
          return Layout((first + step * place) % layout_count);
        };
        Tensors inputs;
        for (const Tensor& x : drawn) inputs.push_back(lay_out(x, layout(std::ssize(inputs))));
        const Layout seed = layout(std::ssize(inputs));
        check_agreement(evaluate(sample, inputs, seed), expected_of(sample, inputs, seed),
                        DType::f64);
      }
    }
  });
}

TEST_CASE("an empty batch gives an empty or neutral result, and zero gradients") {
  for_each_sample([](const Sample& sample) {
    const Tensors full = sample.draw(DType::f32);
    const Tensors inputs = sample.draw(DType::f32, 0);
    const auto is_empty = [](const Tensor& x) { return x.numel() == 0; };
    if (std::ranges::count_if(inputs, is_empty) == std::ranges::count_if(full, is_empty)) return;
    const Tensors usual = evaluate(sample, full);
    for (const Tensor& x : usual) poison_memory_like(x);
    const Tensors results = evaluate(sample, inputs);
    REQUIRE(results.size() == usual.size());
    CHECK(results[0].rank() == usual[0].rank());
    check_agreement(results, expected_of(sample, inputs), DType::f32);
    if (!is_empty(results[0])) return;
    for (const Tensor& gradient : results) CHECK_CLOSE(gradient, zeros_like(gradient), 0);
  });
}

TEST_CASE("every op runs on a back end whose memory the host cannot read") {
  detail::OpaqueBackend backend;
  for_each_sample([&](const Sample& sample) {
    const Tensors inputs = sample.draw(DType::f64);
    Tensors moved;
    for (const Tensor& x : inputs) moved.push_back(to_device(x, backend.device()));
    Tensors results = evaluate(sample, moved);
    for (Tensor& y : results) y = to_device(y, cpu());
    check_agreement(results, expected_of(sample, inputs), DType::f64);
  });
}

TEST_CASE("an op refuses a bf16 input, or gives what the same values give in f32") {
  for_each_sample([](const Sample& sample) {
    const Tensors drawn = sample.draw(DType::f32);
    // Bit i of `narrow` makes input i bf16.
    for (unsigned narrow = 1; narrow < 1U << drawn.size(); ++narrow) {
      CAPTURE(narrow);
      Tensors inputs = drawn;
      Tensors widened = drawn;
      for (std::size_t i = 0; i < drawn.size(); ++i) {
        if ((narrow >> i & 1) == 0 || !is_floating(drawn[i].dtype())) continue;
        inputs[i] = cast(drawn[i], DType::bf16);
        widened[i] = cast(inputs[i], DType::f32);
      }
      Tensor y;
      const std::string error = error_of([&] { y = sample.op(inputs); });
      CAPTURE(error);
      CHECK((y.defined() ? distance(y, sample.op(widened)) < 1e-4
                         : error.find("bf16") != std::string::npos));
    }
  });
}

TEST_CASE("without bf16 products, mixed precision changes no bit of any op") {
  const UseSettings settings(
      {.vector_target = detail::vector_targets().back(), .emulates_bf16 = false});
  REQUIRE_FALSE(cpu_info().bf16_products);
  for_each_sample([](const Sample& sample) {
    const Tensors inputs = sample.draw(DType::f32);
    const Tensors exact = evaluate(sample, inputs);
    const MixedPrecision mixed;
    CHECK(std::ranges::equal(evaluate(sample, inputs), exact, same_bits));
  });
}

TEST_CASE("an op leaves its inputs as they were, and finds no anomaly in them") {
  for_each_sample([](const Sample& sample) {
    // The samples of is_nan and is_finite make anomalies on purpose.
    std::optional<DetectAnomalies> detect;
    if (!sample.call.starts_with("is_")) detect.emplace();
    const Tensors inputs = sample.draw(DType::f32);
    evaluate(sample, inputs);
    expected_of(sample, inputs);
    CHECK(std::ranges::equal(inputs, sample.draw(DType::f32), same_bits));
  });
}

/// The name under which the function that `line` declares reports itself, or "" if it declares
/// none.
std::string declared_op(const std::string& line) {
  const std::map<std::string, std::string> operators{{"+", "add"},      {"-", "subtract"},
                                                     {"*", "multiply"}, {"/", "divide"},
                                                     {"==", "equal"},   {"!=", "not_equal"},
                                                     {"<", "less"},     {"<=", "less_equal"},
                                                     {">", "greater"},  {">=", "greater_equal"},
                                                     {"&", "and"},      {"|", "or"},
                                                     {"^", "xor"},      {"~", "not"}};
  const std::size_t end = line.find('(');
  if (end == std::string::npos || line.find_first_of(" /#") == 0) return "";
  const std::size_t start = line.rfind(' ', end) + 1;
  std::string name = line.substr(start, end - start);
  if (!name.starts_with("operator")) return name;
  const bool is_unary = line.find(',') == std::string::npos;
  return name == "operator-" && is_unary ? "negate" : operators.at(name.substr(8));
}

TEST_CASE("every op in the public headers has a sample") {
  // A profiler names the ops that a sample itself calls, and not those that they are made of.
  std::set<std::string> called;
  for_samples_of_any_size([&](const Sample& sample) {
    const Tensors inputs = sample.draw(DType::f32);
    const Profiler profiler;
    sample.op(inputs);
    for (const ProfileRow& row : profiler.by_op()) called.insert(row.name);
    // This one goes by the name of the activation that it chooses.
    if (sample.call.starts_with("activate(")) called.insert("activate");
  });
  // These have no derivative, and tests of their own. Nor have the factories.
  called.insert({"assign", "to_string", "uniform", "normal", "randint", "bernoulli", "permutation",
                 "categorical", "draw_tokens", "write_pages", "paged_attention"});
  std::set<std::string> declared;
  for (const auto& header :
       std::filesystem::directory_iterator(REEL_SOURCE_DIR "/include/reel/ops")) {
    if (header.path().stem() == "factories") continue;
    for (const std::string& line : read_lines(header.path().string())) {
      declared.insert(declared_op(line));
    }
  }
  declared.erase("");
  for (const std::string& name : declared) {
    CAPTURE(name);
    CHECK(called.contains(name));
  }
  // Operators, and functions that return more than a Tensor, are found too.
  for (const char* name : {"negate", "subtract", "split", "topk"}) CHECK(declared.contains(name));
}

}  // namespace
}  // namespace reel::test
