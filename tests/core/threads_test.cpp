// The tests tagged [blas] are worth running with each of OpenBLAS's three builds.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "support/checks.hpp"
#include "support/settings.hpp"

// The leak sanitizer asks for this. LLVM's OpenMP keeps blocks for the teams that these tests make.
extern "C" const char* __lsan_default_suppressions() { return "leak:libomp.so"; }

namespace reel::test {
namespace {

Dim running_threads() {
  const std::filesystem::directory_iterator tasks("/proc/self/task");
  return std::distance(begin(tasks), end(tasks));
}

/// How many bytes `action` writes to the standard error.
Dim bytes_of_complaint(const std::function<void()>& action) {
  std::FILE* file = std::tmpfile();
  REQUIRE(file != nullptr);
  const int original = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  action();
  dup2(original, STDERR_FILENO);
  close(original);
  const Dim bytes = lseek(fileno(file), 0, SEEK_END);
  std::fclose(file);
  return bytes;
}

/// Whether a square matrix full of `value`, times its transpose, comes out right.
bool product_is_right(Dim size, Dim value) {
  const Tensor x = full({size, size}, value);
  return all(matmul(x, transpose(x)) == size * value * value).item<bool>();
}

TEST_CASE("the thread count changes no bit of a product or a sum") {
  const Tensor a = normal(Key(0), {130, 1001});
  const Tensor b = normal(Key(1), {1001, 130});
  const Tensor terms = f32({0x1p24, 1, 1, -0x1p24});
  const Tensor spread = flatten(pad(unsqueeze(terms, 1), {{0, 99999}}));
  for (const bool blas_only : {false, true}) {
    const auto results_on = [&](Dim threads) {
      const UseSettings settings({.threads = threads, .blas_only = blas_only});
      return concat({flatten(matmul(a, b)), stack({sum(terms), sum(spread)}, 0)}, 0);
    };
    for (const Dim threads : {2, 3}) {
      CHECK(count_path(Path::threaded,
                       [&] { CHECK(same_bits(results_on(threads), results_on(1))); }) > 0);
    }
  }
}

/// `compute` is threaded on 2 to 5 threads, and gives the bits that it gives on one.
void check_same_bits_on_any_team(const std::function<Tensor()>& compute) {
  const UseSettings alone({.threads = 1});
  const Tensor expected = compute();
  for (const Dim threads : {2, 3, 4, 5}) {
    CAPTURE(threads);
    const UseSettings team({.threads = threads});
    Tensor got;
    CHECK(count_path(Path::threaded, [&] { got = compute(); }) > 0);
    CHECK(same_bits(got, expected));
  }
}

TEST_CASE("a product of several blocks of depth and of columns has the same bits on any team") {
  // Few rows are cut into strips of columns, and many into bands too.
  for (const Dim rows : {29, 701}) {
    for (const bool transposed : {false, true}) {
      CAPTURE(rows, transposed);
      const auto matrix = [transposed](Key key, Dim height, Dim width) {
        return transposed ? transpose(normal(key, {width, height})) : normal(key, {height, width});
      };
      const Dim columns = rows < 100 ? 2051 : 803;
      const Tensor a = matrix(Key(0), rows, 809);
      const Tensor b = matrix(Key(1), 809, columns);
      check_same_bits_on_any_team([&] { return matmul(a, b); });
      CHECK_CLOSE(matmul(a, b), cast(matmul(cast(a, DType::f64), cast(b, DType::f64)), DType::f32),
                  1e-3);
    }
  }
}

TEST_CASE("attention's backward for one long head has the same bits on any team") {
  struct Case {
    Dim queries, keys;
    bool causal;
    Dim window;
  };
  for (const Case& c :
       {Case{523, 523, true, 0}, Case{523, 523, true, 150}, Case{523, 523, false, 150},
        Case{395, 651, true, 0}, Case{395, 651, true, 100}, Case{651, 395, true, 0}}) {
    CAPTURE(c.queries, c.keys, c.causal, c.window);
    // Small enough that no op but attention is threaded, and one head is so only in patches.
    const Tensor q = variable(normal(Key(0), {1, c.queries, 12}));
    const Tensor k = variable(normal(Key(1), {1, c.keys, 12}));
    const Tensor v = variable(normal(Key(2), {1, c.keys, 12}));
    const Tensor y = attention(q, k, v, {.causal = c.causal, .window = c.window});
    const BackwardOptions options{.seed = normal(Key(3), y.shape()), .keep_graph = true};
    check_same_bits_on_any_team([&] {
      const Gradients g = backward(y, {q, k, v}, options);
      return concat({g[q], g[k], g[v]}, 1);
    });
  }
}

TEST_CASE("the thread count must be positive") {
  const UseSettings settings({.threads = 2});
  CHECK_REFUSED(set_threads(0), "set_threads");
  CHECK(threads() == 2);
}

TEST_CASE("two threads that call OpenBLAS at once both get right products", "[blas][long]") {
  const UseSettings settings({.blas_only = true});
  std::atomic<Dim> wrong = 0;
  std::atomic<Dim> through_blas = 0;
  const auto multiply = [&](Dim value) {
    for (Dim i = 0; i < 100000; ++i) wrong += product_is_right(16, value) ? 0 : 1;
    through_blas += times_taken(Path::openblas);
  };
  std::thread first(multiply, 1);
  std::thread second(multiply, 2);
  first.join();
  second.join();
  CHECK(wrong == 0);
  CHECK(through_blas >= 200000);
}

TEST_CASE("a limit of one thread holds in an OpenMP loop and in a new thread", "[blas]") {
  const UseSettings settings({.threads = 1, .blas_only = true});
  std::atomic<Dim> wrong = 0;
  const auto in_parallel = [](const std::function<void()>& action) {
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 8; ++i) action();
  };
  in_parallel([] {});
  const Dim own_threads = running_threads();
  Dim after_loop = 0;
  Dim in_new_thread = 0;
  const auto multiply = [&] { wrong += product_is_right(128, 3) ? 0 : 1; };
  const Dim complaint = bytes_of_complaint([&] {
    in_parallel(multiply);
    after_loop = running_threads();
    std::thread([&] {
      multiply();
      in_new_thread = running_threads();
    }).join();
    set_threads(3);
    in_parallel(multiply);
  });
  CHECK(wrong == 0);
  CHECK(complaint == 0);
  CHECK(after_loop <= own_threads);
  CHECK(in_new_thread <= own_threads + 1);
}

}  // namespace
}  // namespace reel::test
