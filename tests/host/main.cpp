// Hosts that call reel at the edges of a process's life, or under a limit that was set before they
// started. Each prints what it found, for runs.cmake to match.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "reel/reel.hpp"

using namespace reel;

namespace {

bool multiplies_rightly(Dim size, DType dtype) {
  const Tensor x = ones({size, size}, {.dtype = dtype});
  return all(matmul(x, x) == size).item<bool>();
}

/// Uses each workspace, cache and table that reel keeps from call to call.
bool computes_rightly() {
  const Tensor x = variable(ones({2, 70, 16}));
  const Tensor dx = backward(sum(attention(x, x, x)), {x})[x];
  const Tokenizer tokenizer = Tokenizer::train({"a b c"});
  return multiplies_rightly(256, DType::f32) && multiplies_rightly(128, DType::f64) &&
         all(abs(dx - 1) < 1e-4).item<bool>() && tokenizer.decode(tokenizer.encode("a b")) == "a b";
}

/// The host's own blocks take the place of any that reel has freed, and must not change.
void call_reel(const char* when) {
  std::vector<std::vector<char>> own;
  for (const std::size_t size : {20, 200, 2'000, 20'000})
    own.insert(own.end(), 200, std::vector<char>(size, 7));
  const bool is_right = computes_rightly();
  const bool is_intact = std::all_of(own.begin(), own.end(), [](const std::vector<char>& block) {
    return std::count(block.begin(), block.end(), 7) == std::ssize(block);
  });
  std::printf("%s: %s\n", when, is_right && is_intact ? "right" : "wrong");
}

struct CallsAtItsEnd {
  ~CallsAtItsEnd() { call_reel(when); }
  const char* when;
};

/// It is made before any static of reel's, and so destroyed after them all.
struct Outermost {
  Outermost() {
    if (!is_wanted) return;
    call_reel("a static's initialiser");
  }
  ~Outermost() {
    if (is_wanted) call_reel("a static's destructor");
  }
  bool is_wanted = std::getenv("CALL_AT_THE_EDGES") != nullptr;
};
[[gnu::init_priority(101)]] const Outermost outermost;

void call_at_the_edges() {
  std::atexit([] { call_reel("an atexit handler"); });
  std::thread([] {
    thread_local const CallsAtItsEnd last{"a thread_local's destructor"};
    call_reel("a thread");
  }).join();
}

void multiply_under_a_limit() {
  set_threads(2);
  for (const Dim size : {3, 600}) {
    try {
      std::printf("%d: %s\n", static_cast<int>(size),
                  multiplies_rightly(size, DType::f64) ? "right" : "wrong");
    } catch (const Error& error) {
      std::printf("%d: %s\n", static_cast<int>(size), error.reason());
    }
  }
}

}  // namespace

int main() {
  outermost.is_wanted ? call_at_the_edges() : multiply_under_a_limit();
  return 0;
}
