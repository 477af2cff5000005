// The expected values are PyTorch 2.13's in f64, with Muon's iteration kept in f64 too.
#include <cmath>

#include "optim/helpers.hpp"

using namespace reel;
using namespace reel::test;

namespace {

/// Four steps along sin(step * p) + 0.5, in both floating dtypes.
template <class Rule, class Options>
void check_steps(const Options& options, const std::vector<double>& expected,
                 const Shape& shape = {2, 3}) {
  for (const DType dtype : {DType::f64, DType::f32}) {
    const Tensor p = variable(cast(f64({0.5, -1, 2, 0.25, 1.5, -0.75}, shape), dtype));
    Rule optimizer(named(p), options);
    for (int step = 1; step <= 4; ++step) optimizer.step(gradient_of(p, sin(step * p) + 0.5));
    CAPTURE(dtype, expected, p);
    CHECK_CLOSE(p, f64(expected, shape), dtype == DType::f64 ? 1e-10 : 1e-5);
  }
}

/// Sets one option to each of the `values` in turn.
template <class Rule, class Options>
void check_refuses(double Options::*option, const std::string& name, std::vector<double> values) {
  values.insert(values.end(), {-0.1, infinity, std::nan("")});
  for (const double value : values) {
    Options options;
    options.*option = value;
    CHECK_REFUSED(Rule(named(zeros({2, 2})), options), ": " + name + " must be");
  }
}

}  // namespace

TEST_CASE("SGD takes PyTorch's steps with each of its options") {
  check_steps<optim::SGD, optim::SGDOptions>(
      {}, {0.4947676403, -1.0008613677, 1.9971382570, 0.2457615012, 1.4981203819, -0.7493966262});
  check_steps<optim::SGD, optim::SGDOptions>(
      {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.2},
      {-0.4065182416, -0.5949427624, 1.2708973952, -0.3405156048, 0.3059518299, -0.3005608958});
  check_steps<optim::SGD, optim::SGDOptions>(
      {.learning_rate = 0.1, .momentum = 0.8, .nesterov = true},
      {-0.2926669735, -0.8083870537, 1.4640874794, -0.2508724108, 0.2639142092, -0.3561543523});
}

TEST_CASE("Adam takes PyTorch's steps with each of its options") {
  check_steps<optim::Adam, optim::AdamOptions>(
      {}, {0.4960015428, -0.9981154186, 1.9972746089, 0.2460002310, 1.4971207477, -0.7467671143});
  check_steps<optim::Adam, optim::AdamOptions>(
      {.learning_rate = 0.1, .beta1 = 0.7, .beta2 = 0.8, .eps = 0.01, .weight_decay = 0.2},
      {0.1023947368, -0.6491042745, 1.6893626645, -0.1333030547, 1.1944057472, -0.3608741452});
}

TEST_CASE("AdamW takes PyTorch's steps with each of its options") {
  check_steps<optim::AdamW, optim::AdamWOptions>(
      {}, {0.4959816022, -0.9980753597, 1.9971946899, 0.2459902902, 1.4970608192, -0.7467370496});
  check_steps<optim::AdamW, optim::AdamWOptions>(
      {.learning_rate = 0.1, .beta1 = 0.7, .beta2 = 0.8, .eps = 0.01, .weight_decay = 0.2},
      {0.0757051404, -0.5821656736, 1.6193615251, -0.1405249370, 1.1180339567, -0.3227781841});
}

TEST_CASE("RMSprop takes PyTorch's steps with each of its options") {
  check_steps<optim::RMSprop, optim::RMSpropOptions>(
      {}, {0.2014777789, -0.8640359978, 1.8373814834, -0.0198865301, 1.3809825648, -0.4335059577});
  check_steps<optim::RMSprop, optim::RMSpropOptions>(
      {.learning_rate = 0.1, .alpha = 0.8, .eps = 0.01, .momentum = 0.5, .weight_decay = 0.2},
      {-0.2717747097, -0.0051360206, 1.4154996120, -0.2218471890, 0.6537501230, -0.0399895167});
}

TEST_CASE("Adagrad takes PyTorch's steps with each of its options") {
  check_steps<optim::Adagrad, optim::AdagradOptions>(
      {}, {0.4697969071, -0.9961173215, 1.9831483752, 0.2191692173, 1.4876730972, -0.7294418641});
  check_steps<optim::Adagrad, optim::AdagradOptions>(
      {.learning_rate = 0.1, .eps = 0.01, .weight_decay = 0.2},
      {0.2070135573, -0.8330637171, 1.8007960074, -0.0146900555, 1.3491247636, -0.4529772217});
}

TEST_CASE("Muon takes PyTorch's steps with each of its options") {
  check_steps<optim::Muon, optim::MuonOptions>(
      {}, {0.4973348454, -0.9991546703, 1.9969765474, 0.2476714808, 1.4972590224, -0.7482298124});
  check_steps<optim::Muon, optim::MuonOptions>(
      {.learning_rate = 0.1},
      {0.2114326343, -0.8598015458, 1.7672473860, -0.1489607680, 1.2837637017, -0.5370587435},
      {3, 2});
  check_steps<optim::Muon, optim::MuonOptions>(
      {.learning_rate = 0.1,
       .momentum = 0.8,
       .nesterov = false,
       .weight_decay = 0.3,
       .scaling = optim::MuonScaling::match_adamw},
      {0.3577814747, -0.8539141887, 1.6922967813, 0.1554635389, 1.2400161228, -0.6080379095});
  check_steps<optim::Muon, optim::MuonOptions>(
      {.learning_rate = 0.1, .iterations = 2, .coefficients = {1.875, -1.25, 0.375}, .eps = 0.4},
      {0.1957879086, -0.8964341029, 1.7193941117, 0.0281091785, 1.2201262351, -0.5799939773});
}

TEST_CASE("Muon's step on an oblong matrix of low rank is that of the plain iteration") {
  const Tensor gradient =
      matmul(normal(Key(1), {16, 3}), normal(Key(2), {3, 64})) + 1e-3 * normal(Key(3), {16, 64});
  const optim::MuonOptions options{.learning_rate = 1, .weight_decay = 0};
  const auto [a, b, c] = options.coefficients;
  Tensor x = cast(gradient, DType::f64);
  x = x / sqrt(sum(square(x)));
  for (Dim iteration = 0; iteration < options.iterations; ++iteration) {
    const Tensor gram = matmul(x, transpose(x));
    x = a * x + matmul(b * gram + c * matmul(gram, gram), x);
  }
  const Tensor wide = variable(zeros({16, 64}));
  const Tensor tall = variable(zeros({64, 16}));
  optim::Muon(named(wide), options).step(gradient_of(wide, gradient));
  optim::Muon(named(tall), options).step(gradient_of(tall, transpose(gradient)));
  CHECK_CLOSE(cast(wide, DType::f64), -x, 3e-5);
  CHECK_CLOSE(cast(tall, DType::f64), -2 * transpose(x), 6e-5);
}

TEST_CASE("Muon leaves a matrix with a zero gradient where it is") {
  const Tensor p = variable(ones({3, 2}));
  optim::Muon(named(p), {.weight_decay = 0}).step(gradient_of(p, zeros({3, 2})));
  CHECK(same_bits(p, ones({3, 2})));
}

TEST_CASE("Muon's step does not depend on the gradient's size, even where its square overflows") {
  const Tensor gradient = normal(Key(1), {4, 6});
  const Tensor p = variable(zeros({4, 6}));
  const Tensor q = variable(zeros({4, 6}));
  optim::Muon(named(p), {.learning_rate = 1}).step(gradient_of(p, gradient));
  optim::Muon(named(q), {.learning_rate = 1}).step(gradient_of(q, gradient * 1e25));
  CHECK(max(abs(p)).item<float>() > 0.1F);
  CHECK_CLOSE(q, p, 1e-4);
}

#define CHECK_OPTION(Rule, option, ...) \
  check_refuses<optim::Rule>(&optim::Rule##Options::option, #option, __VA_ARGS__)

TEST_CASE("an option outside its range is refused by name") {
  CHECK_OPTION(SGD, learning_rate, {});
  CHECK_OPTION(SGD, momentum, {});
  CHECK_OPTION(SGD, weight_decay, {});
  CHECK_OPTION(Adam, learning_rate, {});
  CHECK_OPTION(Adam, beta1, {1});
  CHECK_OPTION(Adam, beta2, {1});
  CHECK_OPTION(AdamW, eps, {});
  CHECK_OPTION(AdamW, weight_decay, {});
  CHECK_OPTION(RMSprop, learning_rate, {});
  CHECK_OPTION(RMSprop, alpha, {1});
  CHECK_OPTION(RMSprop, eps, {});
  CHECK_OPTION(RMSprop, momentum, {});
  CHECK_OPTION(Adagrad, learning_rate, {});
  CHECK_OPTION(Adagrad, eps, {});
  CHECK_OPTION(Muon, learning_rate, {});
  CHECK_OPTION(Muon, momentum, {1});
  CHECK_OPTION(Muon, eps, {0});

  const NamedTensors matrix = named(zeros({2, 2}));
  CHECK_REFUSED(optim::SGD(matrix, {.nesterov = true}), "SGD: nesterov needs a momentum");
  CHECK_REFUSED(optim::Muon(matrix, {.iterations = -1}), "iterations must be");
  CHECK_REFUSED(optim::Muon(matrix, {.coefficients = {1, infinity, 0}}), "coefficients must be");
  CHECK_REFUSED(optim::Muon(named(zeros({4}))), "'p' [4] is not a matrix");
}
