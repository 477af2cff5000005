#include <cmath>

#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

double rms(const Tensor& x) { return sqrt(mean(square(x))).item<double>(); }
double largest(const Tensor& x) { return max(abs(x)).item<double>(); }

// The tolerances are about five standard errors.
void check_spread(const Tensor& x, double deviation) {
  const double error = 5 / std::sqrt(static_cast<double>(x.numel()));
  CHECK(std::abs(mean(x).item<double>()) < error * deviation);
  CHECK(std::abs(rms(x) / deviation - 1) < error * std::sqrt(0.5));
}

void check_uniform(const Tensor& x, double bound) {
  check_spread(x, bound / std::sqrt(3.0));
  CHECK(largest(x) <= bound);
}

void check_normal(const Tensor& x, double deviation) {
  check_spread(x, deviation);
  CHECK(largest(x) > 2 * deviation);
}

const nn::StackOptions wide_stack{.dim = 64,
                                  .depth = 3,
                                  .heads = 8,
                                  .attention_bias = true,
                                  .positions = nn::Positions::relative,
                                  .glu = true};

TEST_CASE("Linear and the convolutions start uniform within one over the root of the fan-in") {
  const nn::Linear linear(new_root(), 25, 400);
  check_uniform(linear.weight(), 0.2);
  check_uniform(linear.bias(), 0.2);

  const nn::Conv conv(new_root(), 12, 400, {2, 3}, {.groups = 2});
  CHECK(conv.weight().shape() == Shape{400, 6, 2, 3});
  check_uniform(conv.weight(), 1.0 / 6);
  check_uniform(conv.bias(), 1.0 / 6);

  const nn::ConvTranspose transposed(new_root(), 12, 400, {2, 3}, {.groups = 2});
  CHECK(transposed.weight().shape() == Shape{12, 200, 2, 3});
  check_uniform(transposed.weight(), 1.0 / 6);
  check_uniform(transposed.bias(), 1.0 / 6);
}

TEST_CASE("an Embedding starts normal or from a copy of a table, with its padding row at 0") {
  check_normal(nn::Embedding(new_root(), 100, 50).weight(), 1);

  const Tensor table = f32({1, 2, 3, 4}, {2, 2});
  const nn::Embedding ready(new_root(), 2, 2, {.padding_index = 1, .table = table});
  CHECK(same_bits(ready.weight(), f64({1, 2, 0, 0}, {2, 2})));
  CHECK_CLOSE(table, f32({1, 2, 3, 4}, {2, 2}), 0);
  CHECK_CLOSE(backward(sum(ready(i64({0, 1, 0}))), ready.parameters())[ready.weight()],
              f64({2, 2, 0, 0}, {2, 2}), 0);
}

TEST_CASE("norms start with weight 1 and bias 0, and either can be left out") {
  const nn::LayerNorm norm(new_root(), {2, 3});
  CHECK_CLOSE(norm.weight(), ones({2, 3}), 0);
  CHECK_CLOSE(norm.bias(), zeros({2, 3}), 0);
  CHECK_CLOSE(nn::RMSNorm(new_root(), 3).weight(), ones({3}), 0);
  CHECK(names_of(nn::LayerNorm(new_root(), 3, {.weight = false}).parameters()) == Names{"bias"});
  CHECK(names_of(nn::LayerNorm(new_root(), 3, {.bias = false}).parameters()) == Names{"weight"});
  CHECK(nn::RMSNorm(new_root(), 3, {.weight = false}).parameters().empty());
}

TEST_CASE("a LanguageModel starts small, and smaller still at the end of each branch") {
  const nn::Scope root = new_root();
  const nn::Linear bystander(root["extra"]["query"], 25, 400);
  const nn::LanguageModel model(
      root, {.vocab = 50, .max_length = 40, .decoder = wide_stack, .tie = false});
  check_uniform(bystander.weight(), 0.2);
  for (const NamedTensor& entry : model.parameters().without(bystander.parameters())) {
    const std::string& name = entry.name;
    CAPTURE(name);
    if (name.ends_with("bias")) {
      CHECK(largest(entry.tensor) == 0);
    } else if (name.ends_with("norm.weight")) {
      CHECK(largest(entry.tensor - 1) == 0);
    } else {
      const bool is_last = name.ends_with("output.weight") || name.ends_with("down.weight");
      check_normal(entry.tensor, is_last ? 0.02 / std::sqrt(6.0) : 0.02);
    }
  }
}

TEST_CASE("a Transformer starts Glorot uniform, with a table of variance one over dim") {
  const nn::Transformer model(new_root(), {.vocab = 50, .max_length = 40, .stack = wide_stack});
  const NamedTensors parameters = model.parameters();
  check_normal(parameters.at("tokens.weight"), 1.0 / 8);
  check_normal(parameters.at("source_positions.weight"), 1);
  check_normal(parameters.at("target_positions.weight"), 1);
  check_normal(parameters.at("encoder.relative_bias.weight"), 1);
  for (const NamedTensor& entry : parameters.matching("*.layers.*")) {
    const Tensor& x = entry.tensor;
    CAPTURE(entry.name);
    if (x.rank() == 1) {
      CHECK(largest(entry.name.ends_with("bias") ? x : x - 1) == 0);
    } else {
      const bool splits_heads = entry.name.find("attention") != std::string::npos &&
                                !entry.name.ends_with("output.weight");
      const auto fans = static_cast<double>(x.size(0) + x.size(1));
      check_uniform(x, std::sqrt((splits_heads ? 3 : 6) / fans));
    }
  }
}

TEST_CASE("decoders and language models have their published parameter counts", "[long]") {
  const auto count = [](const nn::Module& module) { return module.parameters().numel(); };
  nn::StackOptions options{.dim = 512, .depth = 6, .heads = 8};
  CHECK(count(nn::Decoder(nn::Scope::root(), options)) == 18'903'040);
  options.cross_attend = true;
  CHECK(count(nn::Decoder(nn::Scope::root(), options)) == 25'200'640);

  const nn::StackOptions nanogpt{
      .dim = 128, .depth = 4, .heads = 4, .ff_bias = false, .norm_bias = false};
  CHECK(count(nn::LanguageModel(nn::Scope::root(),
                                {.vocab = 65, .max_length = 64, .decoder = nanogpt})) == 804'096);
}

TEST_CASE("Transformers have their published parameter counts", "[long]") {
  const auto count = [](Dim vocab, nn::StackOptions stack) {
    stack.attention_bias = true;
    return nn::Transformer(nn::Scope::root(), {.vocab = vocab, .stack = stack})
        .parameters()
        .numel();
  };
  CHECK(count(9'712, {.dim = 128, .depth = 4, .heads = 4, .ff_dim = 256}) == 2'568'192);

  // The rows of Table 3 of "Attention Is All You Need". To save time and memory, the models are
  // built with one token, and the other rows of the table are added.
  const Dim rows = Dim{40'959} * 512;
  CHECK(rows + count(1, {.dim = 512, .depth = 6, .heads = 8}) == 65'110'016);
  CHECK(rows + count(1, {.dim = 512, .depth = 2, .heads = 8}) == 35'684'352);
  CHECK(rows + count(1, {.dim = 512, .depth = 6, .heads = 8, .ff_dim = 4096}) == 90'300'416);
  CHECK(rows +
            count(1, {.dim = 512, .depth = 6, .heads = 8, .head_dim = 16, .value_head_dim = 64}) ==
        58'018'304);
}

}  // namespace
}  // namespace reel::test
