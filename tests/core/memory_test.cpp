#include <pthread.h>
#include <sys/mman.h>

#include "autograd/node.hpp"
#include "support/checks.hpp"
#include "support/sanitized.hpp"
#include "support/settings.hpp"

namespace reel::test {
namespace {

/// What the tape and the tensors hold: nodes, then bytes.
std::pair<Dim, Dim> live() { return {detail::live_nodes(), memory_stats().live_bytes}; }

void run_on_small_stack(std::function<void()> action) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 256 << 10) == 0);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  REQUIRE(pthread_create(&thread, &attributes, run, &action) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_CASE("a graph a million ops deep is differentiated and freed on a small stack", "[long]") {
  const auto before = live();
  std::vector<double> results;
  run_on_small_stack([&] {
    const Tensor x = variable(ones({}, in_f64));
    const Tensor factor = full({}, 1 + 0x1p-20, in_f64);
    for (const bool with_backward : {false, true}) {
      Tensor y = x;
      for (Dim i = 0; i < 1000000; ++i) y = y * factor;
      results.push_back((with_backward ? backward(y, {x})[x] : y).item<double>());
    }
  });
  CHECK_CLOSE(f64(results), f64({2.59522667, 2.59522667}), 1e-8);
  CHECK(live() == before);
}

TEST_CASE("a forward pass with no backward leaves nothing behind") {
  const nn::Linear layer(nn::Scope::root(), 4, 4);
  const Tensor x = variable(ones({4, 4}));
  const auto before = live();
  for (Dim i = 0; i < 10000; ++i) softmax(tanh(exp(layer(x))));
  CHECK(live() == before);
  backward(sum(tanh(exp(layer(x)))), {x}, {.record = true});
  CHECK(live() == before);
}

TEST_CASE("memory stays capped when shapes vary, and does not grow on a second pass", "[long]") {
  const nn::Decoder decoder(nn::Scope::root(), {.dim = 32, .depth = 1, .heads = 2});
  const NoGrad no_grad;
  const auto held_after_pass = [&](Key key) {
    for (const Dim length : (permutation(key, 500) + 1).to_vector<Dim>()) {
      decoder(ones({1, length, 32}), nn::Pass::inference());
    }
    return memory_stats().live_bytes + memory_stats().cached_bytes;
  };
  release_cached_memory();
  const Dim first = held_after_pass(Key(0));
  CHECK(held_after_pass(Key(0)) <= first);

  for (Dim mebibytes = 1; mebibytes <= 40; ++mebibytes) zeros({mebibytes << 18});
  const MemoryStats stats = memory_stats();
  // Under the address sanitizer, no block is kept.
  if (!is_sanitized) CHECK(stats.cached_bytes > 0);
  CHECK(stats.cached_bytes <= std::max<Dim>(stats.peak_bytes, 64 << 20));
  release_cached_memory();
  CHECK(memory_stats().cached_bytes == 0);
  CHECK(memory_stats().peak_bytes == stats.live_bytes);
}

TEST_CASE("sizes are counted in 64 bits, and one that overflows is refused") {
  const Tensor huge = expand(f32({7}), {65537, 65536});
  CHECK(huge.numel() == 4295032832);
  CHECK(select(flatten(huge), 0, 4295032831).item<float>() == 7);
  constexpr Dim big = Dim{1} << 32;
  CHECK_REFUSED(zeros({big, big}), "more elements than 64 bits can count");
  CHECK_REFUSED(expand(f32({7}), {big, big}), "more elements than 64 bits can count");
  CHECK_REFUSED(zeros({big, big / 4}), "more bytes than 64 bits can count");
  CHECK_REFUSED(zeros({big, big / 16}), "memory");
}

TEST_CASE("kernels reach offsets and strides beyond 2^31") {
  // Only the pages that are touched take memory.
  constexpr Dim width = (Dim{1} << 31) + 8;
  constexpr std::size_t bytes = 2 * width * sizeof(float);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  auto* values = static_cast<float*>(memory);
  const Tensor near = f32({1, 2, 3, 5}, {2, 2});
  const Tensor far = slice(wrap(values, {2, width}), 1, -2, width);
  assign(far, near);
  CHECK(values[2 * width - 1] == 5);
  for (const bool blas_only : {false, true}) {
    const UseSettings settings({.blas_only = blas_only});
    const auto results = [](const Tensor& x) {
      const Tensor heads = unsqueeze(x, 0);
      return stack({x + sum(x, 0), matmul(x, x), linear(x, transpose(x)), layer_norm(x), gelu(x),
                    embedding(i64({1, 0}), x), squeeze(attention(heads, heads, heads), 0)},
                   0);
    };
    CHECK_CLOSE(results(far), results(near), 1e-6);
  }
  munmap(memory, bytes);
}

}  // namespace
}  // namespace reel::test
