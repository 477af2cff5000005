// The twin of torch_single_ops.py. Each line has a case's name, its milliseconds and a checksum.
#include <iostream>

#include "harness.hpp"
#include "reel/reel.hpp"

using namespace reel;

namespace {

using Tensors = std::vector<Tensor>;

/// Values that the twin can make too, so that the results can be compared.
class Waves {
 public:
  Tensor operator()(const Shape& shape, Dim start = 0) const {
    return clone(reshape(slice(values_, 0, start, start + shape.numel()), shape));
  }

 private:
  Tensor values_ = cast(sin(square(cast(arange(0, Dim{1} << 23), DType::f64))), DType::f32);
};

/// A case is differentiated by its inputs and by the parameters of its module, if it has one.
struct Case {
  std::string name;
  std::vector<Shape> inputs;
  std::function<Tensor(const Tensors&)> op;
  const nn::Module* module = nullptr;
};

#define CASE(name, expression, ...)                                                    \
  Case {                                                                               \
    name, {__VA_ARGS__}, [&]([[maybe_unused]] const Tensors& x) { return expression; } \
  }

void time_case(const Case& c, const Waves& wave, Dim steps) {
  Tensors inputs;
  for (const Shape& shape : c.inputs)
    inputs.push_back(variable(wave(shape, 500'000 * (std::ssize(inputs) + 1))));
  Tensors wanted = inputs;
  for (const NamedTensor& entry : c.module != nullptr ? c.module->parameters() : NamedTensors()) {
    assign(entry.tensor, 0.05 * wave(entry.tensor.shape(), 100'000 * std::ssize(wanted)));
    wanted.push_back(entry.tensor);
  }
  Tensor y = c.op(inputs);
  const Tensor seed = y.requires_grad() ? wave(y.shape(), 1'000'000) : Tensor();
  Gradients gradients;
  std::vector<double> seconds;
  for (Dim step = 0; step < steps; ++step) {
    y = {};
    gradients = {};
    seconds.push_back(bench::seconds_of([&] {
      y = c.op(inputs);
      if (seed.defined()) gradients = backward(y, wanted, {.seed = seed});
    }));
  }
  const auto size_of = [](const Tensor& x) {
    return mean(abs(cast(detach(x), DType::f64))).item<double>();
  };
  double checksum = size_of(y);
  for (const Tensor& x : seed.defined() ? wanted : Tensors()) checksum += size_of(gradients[x]);
  std::cout << c.name << ' '
            << 1e3 * bench::median({seconds.begin() + bench::warmup, seconds.end()}) << ' '
            << checksum << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const bench::Flags flags =
      bench::parse_flags(argc, argv, "Times single ops and layers, forward and backward");
  const Waves wave;
  const Shape matrix{2048, 1024};
  const Shape images{32, 64, 32, 32};
  const Shape heads{8, 8, 256, 64};
  const Shape sequences{64, 64, 256};
  const Tensor mask = wave(matrix, 1'000'000) > 0;
  const Tensor integers = cast(1e4 * wave(matrix, 1'000'000), DType::i64);
  const Tensor rows = remainder(arange(0, 2048) * 7, 1500);
  const Tensor probabilities = softmax(wave(matrix, 2'000'000));
  const nn::Pass pass = nn::Pass::training(Key(0));
  const nn::BatchNorm norm(nn::Scope::root(), 64);
  const nn::BatchNorm wide_norm(nn::Scope::root(), 1024);
  const nn::GRU gru(nn::Scope::root(), 256, 256);
  const nn::LSTM lstm(nn::Scope::root(), 256, 256);
  const nn::MixtureOfExperts experts(
      nn::Scope::root(), 256, 512, 8,
      {.balance_weight = 0,
       .expert = {.activation = Activation::silu, .glu = true, .bias = false}});
  const auto of = [](const nn::Module& module, Case c) {
    c.module = &module;
    return c;
  };

  for (const Case& c : {
           CASE("sort", sort(x[0]).values, matrix),
           CASE("argsort", argsort(x[0]), {1'000'000}),
           CASE("permutation", permutation(Key(0), 10'000'000), {1}),
           CASE("argmin", argmin(x[0]), matrix),
           CASE("nonzero", nonzero(mask), {1}),
           CASE("masked_select", masked_select(x[0], mask), matrix),
           CASE("masked_rows", masked_rows(x[0], select(mask, 1, 0)), matrix),
           CASE("sum_of_bool", sum(mask), {1}),
           CASE("index_add", index_add(x[0], 0, rows, x[1]), matrix, matrix),
           CASE("repeat", repeat(x[0], {4, 2}), {512, 512}),
           CASE("repeat_interleave", repeat_interleave(x[0], 4, 0), {512, 1024}),
           CASE("roll", roll(x[0], {3, 3}, {2, 3}), images),
           CASE("prod", prod(1 + x[0] / 64, -1), matrix),
           CASE("stddev", stddev(x[0], -1), matrix),
           CASE("vector_norm", vector_norm(x[0], -1), matrix),
           CASE("normalize", normalize(x[0]), matrix),
           CASE("cosine_similarity", cosine_similarity(x[0], x[1]), matrix, matrix),
           CASE("round", round(x[0]), matrix),
           CASE("floor_divide", floor_divide(integers, 7), {1}),
           CASE("remainder", remainder(integers, 7), {1}),
           CASE("floating_remainder", remainder(x[0], 0.3), matrix),
           CASE("lerp", lerp(x[0], x[1], 0.3), matrix, matrix),
           CASE("einsum", einsum("bhid,bhjd->bhij", {x[0], x[1]}), heads, heads),
           CASE("soft_cross_entropy", cross_entropy(x[0], probabilities), matrix),
           CASE("kl_divergence", kl_divergence(x[0], probabilities), matrix),
           CASE("huber_loss", huber_loss(x[0], x[1]), matrix, matrix),
           CASE("max_pool", max_pool(x[0], {3, 3}, {.stride = 2, .padding = 1}), images),
           CASE("avg_pool", avg_pool(x[0], {2, 2}), images),
           CASE("adaptive_max_pool", adaptive_max_pool(x[0], {7, 7}), images),
           CASE("adaptive_avg_pool", adaptive_avg_pool(x[0], {7, 7}), images),
           CASE("global_avg_pool", adaptive_avg_pool(x[0], {1, 1}), images),
           CASE("nearest", upsample(x[0], 2), {8, 64, 32, 32}),
           CASE("bilinear", upsample(x[0], 2, {Interpolation::linear}), {8, 64, 32, 32}),
           CASE("bicubic", upsample(x[0], 2, {Interpolation::bicubic}), {8, 64, 32, 32}),
           of(norm, CASE("batch_norm", norm(x[0], pass), images)),
           of(wide_norm, CASE("batch_norm_1d", wide_norm(x[0], pass), matrix)),
           CASE("group_norm", group_norm(x[0], 8, x[1], x[2]), images, {64}, {64}),
           CASE("depthwise_3x3", conv(x[0], x[1], x[2], {.padding = 1, .groups = 64}), images,
                {64, 1, 3, 3}, {64}),
           CASE("depthwise_stride_2",
                conv(x[0], x[1], x[2], {.stride = 2, .padding = 1, .groups = 64}), images,
                {64, 1, 3, 3}, {64}),
           CASE("depthwise_7x7", conv(x[0], x[1], x[2], {.padding = 3, .groups = 384}),
                {16, 384, 14, 14}, {384, 1, 7, 7}, {384}),
           of(gru, CASE("gru", gru(x[0], pass).output, sequences)),
           of(lstm, CASE("lstm", lstm(x[0], pass).output, sequences)),
           of(experts, CASE("mixture_of_experts", experts(x[0], pass), {2048, 256})),
       }) {
    time_case(c, wave, flags.steps_or(9));
  }
}
