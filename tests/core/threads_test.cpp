// The tests tagged [blas] are worth running with each of OpenBLAS's three builds.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "support/checks.hpp"
#include "support/settings.hpp"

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

TEST_CASE("the thread count must be positive") {
  const UseSettings settings({.threads = 2});
  CHECK_REFUSED(set_threads(0), "set_threads");
  CHECK(threads() == 2);
}

TEST_CASE("two threads that call OpenBLAS at once both get right products", "[blas]") {
  const UseSettings settings({.blas_only = true});
  std::atomic<Dim> wrong = 0;
  std::atomic<Dim> through_blas = 0;
  const auto multiply = [&](Dim value) {
    for (Dim i = 0; i < 100000; ++i) wrong += product_is_right(16, value) ? 0 : 1;
    through_blas += times_taken(Path::blas_product);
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
