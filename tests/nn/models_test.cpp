#include <memory>

#include "nn/fixtures.hpp"

namespace reel::test {
namespace {

/// A model with its loss on four fixed samples.
struct Task {
  NamedTensors parameters;
  std::function<Tensor()> loss;
};

/// `loss(model)` for a model that the task keeps alive.
template <class Model, class Loss>
Task task_of(Model model, Loss loss) {
  const auto kept = std::make_shared<const Model>(std::move(model));
  return {kept->parameters(), [=] { return loss(*kept); }};
}

// Each row starts with a different token, so that all can be learnt.
Tensor token_rows(std::uint64_t seed) {
  return concat({unsqueeze(arange(0, 4), 1), randint(Key(seed), {4, 4}, 0, 7)}, 1);
}

Task language_task(const nn::LanguageModelOptions& options) {
  return task_of(nn::LanguageModel(new_root(), options), [](const auto& model) {
    return cross_entropy(model(slice(token_rows(1), 1, 0, 4), training()),
                         slice(token_rows(1), 1, 1, 5));
  });
}

Task translation_task(const nn::TransformerOptions& options) {
  return task_of(nn::Transformer(new_root(), options), [](const auto& model) {
    // The decoder's input is the same for all, so it must use the source.
    const Tensor start = expand(i64({0, 1}), {4, 2});
    return cross_entropy(model(token_rows(1), start, training()), slice(token_rows(2), 1, 0, 2));
  });
}

Task image_task() {
  nn::Sequential net(new_root(), {1, 4, 4},
                     {nn::conv(4, {3, 3}, {.stride = 2, .padding = 1}), nn::reshape({4, 4}),
                      nn::self_attention(2), nn::layer_norm(), nn::feed_forward(8),
                      nn::conv_transpose(2, {2}), nn::flatten(), nn::dense(4)});
  return task_of(std::move(net), [](const auto& model) {
    return cross_entropy(model(noise({4, 1, 4, 4}), training()), arange(0, 4));
  });
}

Task make_task(const std::string& name) {
  nn::StackOptions stack{.dim = 16, .depth = 2, .heads = 2, .ff_dim = 24};
  if (name == "convolutional") return image_task();
  if (name == "gpt") return language_task({.vocab = 7, .max_length = 4, .decoder = stack});
  if (name == "transformer") return translation_task({.vocab = 7, .stack = stack});
  stack.norm = nn::Norm::rms;
  stack.glu = true;
  if (name == "t5") {
    stack.positions = nn::Positions::relative;
    stack.norm_position = nn::NormPosition::pre;
    stack.residual_attn = stack.cross_residual_attn = stack.checkpoint = true;
    return translation_task({.vocab = 7, .max_length = 5, .stack = stack, .decoder_depth = 1});
  }
  stack.positions = nn::Positions::rotary;
  stack.kv_heads = 1;
  stack.qk_norm = true;
  return language_task({.vocab = 7, .decoder = stack, .tie = false});
}

/// The loss's slope along `direction` of one parameter, by central differences.
double slope(const Task& task, const Tensor& parameter, const Tensor& direction) {
  const NoGrad no_grad;
  constexpr double step = 1e-6;
  const Tensor start = clone(parameter);
  const auto loss_at = [&](double distance) {
    assign(parameter, start + distance * direction);
    return task.loss().item<double>();
  };
  const double rise = loss_at(step) - loss_at(-step);
  assign(parameter, start);
  return rise / (2 * step);
}

TEST_CASE("every parameter of every model gets the right gradient, and it overfits 4 samples") {
  const std::string model = GENERATE("gpt", "llama", "transformer", "t5", "convolutional");
  CAPTURE(model);
  const Task task = make_task(model);
  const Gradients gradients = backward(task.loss(), task.parameters);
  for (const NamedTensor& entry : task.parameters) {
    CAPTURE(entry.name);
    const Tensor direction = noise(entry.tensor.shape());
    const double want = slope(task, entry.tensor, direction);
    CHECK(max(abs(gradients[entry.tensor])).item<double>() > 1e-9);
    CHECK_CLOSE(sum(gradients[entry.tensor] * direction), full({}, want, in_f64), 1e-7);
  }

  optim::AdamW optimizer(task.parameters, {.learning_rate = 1e-2});
  for (Dim step = 0; step < 250; ++step) optimizer.step(backward(task.loss(), task.parameters));
  CHECK(task.loss().item<double>() < 0.02);
}

TEST_CASE("a Transformer keeps cross-attention for its decoder, which may have its own depth") {
  const nn::Transformer model(
      new_root(),
      {.vocab = 5, .stack = small_stack([](auto& o) { o.only_cross = true; }), .decoder_depth = 3});
  CHECK(model.parameters().matching("encoder.*.query.weight").size() == 2);
  CHECK(model.parameters().matching("decoder.*.query.weight").size() == 3);

  const nn::Transformer custom(
      new_root(), {.vocab = 5, .stack = small_stack([](auto& o) { o.custom_layers = "accf"; })});
  CHECK(custom.parameters().matching("encoder.*.query.weight").size() == 1);
  CHECK(custom.parameters().matching("decoder.*.query.weight").size() == 3);
}

TEST_CASE("a Transformer's target mask hides padding from later tokens") {
  const nn::Transformer model(new_root(), {.vocab = 5, .stack = small_stack()});
  const auto last = [&](Dim padding) {
    return select(model(i64({1, 2}, {1, 2}), i64({1, padding, 3}, {1, 3}), inference,
                        {.target = booleans({true, false, true}, {1, 3})}),
                  1, 2);
  };
  CHECK_CLOSE(last(0), last(4), 1e-12);
}

TEST_CASE("models refuse bad sizes, bad ids and texts past max_length") {
  const nn::StackOptions stack = small_stack();
  CHECK_REFUSED(nn::LanguageModel(new_root(), {.decoder = stack}), "vocab must be positive");
  CHECK_REFUSED(nn::Transformer(new_root(), {.vocab = 5, .max_length = -1, .stack = stack}),
                "max_length");
  const nn::LanguageModel model(new_root(), {.vocab = 5, .max_length = 3, .decoder = stack});
  const Tensor ids = i64({1, 2}, {1, 2});
  CHECK_REFUSED(model(i64({1, 2}), inference), "ids must be i64 [batch, length], not i64 [2]");
  CHECK_REFUSED(model(i64({1, 5}, {1, 2}), inference), "(tokens)");
  CHECK_REFUSED(model(ids, inference, {.positions = i64({2, 3})}), "(positions)");
  nn::Cache cache;
  model(ids, inference, {.cache = &cache});
  CHECK_REFUSED(model(ids, inference, {.cache = &cache}), "4 tokens are more than max_length 3");
}

TEST_CASE("layers and models fill in the same defaults") {
  const nn::StackOptions stack{.dim = 8, .depth = 1, .heads = 2, .head_dim = 6};
  const nn::Transformer both(new_root(), {.vocab = 5, .stack = stack});
  CHECK(both.options().stack.value_head_dim == 6);
  CHECK(both.options().stack.ff_dim == 32);
  const nn::MultiheadAttention attend(new_root(), 8, 2, {.head_dim = 6});
  CHECK(attend.parameters().at("value.weight").shape() == Shape{12, 8});
}

}  // namespace
}  // namespace reel::test
