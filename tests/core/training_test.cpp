// Whole training runs: on a device that the host cannot read, and on any number of threads.
#include "io/scratch.hpp"
#include "support/checks.hpp"
#include "support/opaque_backend.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

constexpr Dim vocab = 13;

nn::LanguageModel make_model(const nn::RootOptions& root, Dim dim) {
  return {nn::Scope::root(root),
          {.vocab = vocab,
           .max_length = 128,
           .decoder = {.dim = dim,
                       .depth = 2,
                       .heads = 4,
                       .kv_heads = 2,
                       .positions = nn::Positions::rotary,
                       .attention_dropout = 0.1,
                       .branch_dropout = 0.1}}};
}

/// Trains the model to count, and returns each step's loss on the CPU.
Tensor train(const nn::LanguageModel& model, Dim steps, Dim length) {
  const Device device = model.scope().options().device;
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.01});
  std::vector<Tensor> losses;
  for (Dim step = 0; step < steps; ++step) {
    const Key key = Key(1).fold(step);
    const Tensor ids = randint(key, {8, length}, 0, vocab - 1, device);
    const Tensor loss = cross_entropy(model(ids, nn::Pass::training(key)), ids + 1);
    Gradients gradients = backward(loss, model.parameters());
    clip_norm(gradients, 1);
    optimizer.step(gradients);
    losses.push_back(detach(loss));
  }
  return to_device(stack(losses, 0), cpu());
}

void check_same_state(const nn::Module& a, const nn::Module& b) {
  const NamedTensors other = b.state();
  for (const NamedTensor& entry : a.state()) {
    CAPTURE(entry.name);
    CHECK(same_bits(entry.tensor, other.at(entry.name)));
  }
}

TEST_CASE("a back end with no fused kernels and unreadable memory trains, saves and samples") {
  detail::OpaqueBackend backend;
  const Device device = backend.device();
  {
    const nn::LanguageModel model = make_model({.dtype = DType::f64, .device = device}, 16);
    const Tensor losses = train(model, 60, 6);
    CHECK(select(losses, 0, -1).item<double>() < select(losses, 0, 0).item<double>() / 4);
    CHECK_CLOSE(losses, train(make_model({.dtype = DType::f64}, 16), 60, 6), 1e-7);
    CHECK(backend.live_bytes() == 8 * model.state().numel());

    const Scratch scratch;
    save(model.state(), scratch.path);
    for (const Device destination : {device, cpu()}) {
      const auto restored = make_model({.seed = 5, .dtype = DType::f64, .device = destination}, 16);
      assign(restored.state(), load(scratch.path, {.device = device}));
      check_same_state(model, restored);
      CHECK(nn::generate(Key(0), restored, {{3}}, {.max_tokens = 3, .sampling = {.top_k = 1}})[0]
                .tokens == std::vector<Dim>{4, 5, 6});
    }
  }
  CHECK(backend.live_bytes() == 0);
}

TEST_CASE("tensors of two devices meet only through to_device") {
  detail::OpaqueBackend backend;
  const Tensor x = variable(f32({1, 2}));
  const Tensor moved = to_device(flip(x, 0), backend.device());
  CHECK(to_string(moved) == "[2, 1] f32[2] on opaque");
  CHECK(same_bits(backward(sum(square(moved)), {x})[x], f32({2, 4})));
  CHECK_REFUSED(x + moved, "use to_device");
  CHECK_REFUSED(index_select(moved, 0, i64({0})), "use to_device");
}

TEST_CASE("a training run has the same bits on 1, 2 and 3 threads") {
  for (const bool blas_only : {false, true}) {
    const UseSettings alone({.threads = 1, .blas_only = blas_only});
    const nn::LanguageModel expected = make_model({}, 96);
    const Tensor losses = train(expected, 4, 77);
    for (const Dim threads : {2, 3}) {
      CAPTURE(blas_only, threads);
      const UseSettings shared({.threads = threads});
      const nn::LanguageModel model = make_model({}, 96);
      CHECK(count_path(Path::threaded, [&] { CHECK(same_bits(train(model, 4, 77), losses)); }) > 0);
      check_same_state(model, expected);
    }
  }
}

}  // namespace
}  // namespace reel::test
