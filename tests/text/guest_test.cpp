// The tokenizer as a guest in a host's process.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "io/scratch.hpp"
#include "support/sanitized.hpp"

namespace reel::test {
namespace {

constexpr const char* qwen_file = REEL_SOURCE_DIR "/tests/reference/tokenizer_cases/qwen.json";

TEST_CASE("a tokenizer or a stream that was moved from stays usable") {
  std::vector<Tokenizer> tokenizers{Tokenizer::train({})};
  const std::vector<Tokenizer> taken(std::move_iterator(tokenizers.begin()),
                                     std::move_iterator(tokenizers.end()));
  CHECK(tokenizers[0].encode("a") == taken[0].encode("a"));
  std::vector<TextStream> streams{TextStream(tokenizers[0])};
  streams[0].push(0xC3);
  std::vector<TextStream> moved(std::move_iterator(streams.begin()),
                                std::move_iterator(streams.end()));
  CHECK(streams[0].push(0xA9) == "é");
  CHECK(moved[0].push(0xA8) == "è");
}

TEST_CASE("a thread's last destructor may encode") {
  struct Last {
    ~Last() { *ids = tokenizer->encode("the reel"); }
    const Tokenizer* tokenizer;
    std::vector<Dim>* ids;
  };
  const Tokenizer tokenizer = Tokenizer::load(qwen_file);
  std::vector<Dim> ids;
  std::thread([&] {
    // This is made before the tokenizer's caches, and so destroyed after them.
    thread_local const Last last{&tokenizer, &ids};
    tokenizer.encode("the reel");
  }).join();
  CHECK(ids == tokenizer.encode("the reel"));
}

TEST_CASE_METHOD(Scratch, "the longest pipeline loads and runs on a stack of 128 KB") {
  const auto sequence = [](const std::string& list, const std::string& step) {
    std::string steps = step;
    for (int i = 1; i < 16; ++i) steps += "," + step;
    return R"({"type": "Sequence", ")" + list + R"(": [)" + steps + "]}";
  };
  const std::string pattern =
      R"("pattern": {"Regex": ")" + std::string(16, '(') + "x" + std::string(16, ')') + R"(+"})";
  const std::string replace = R"({"type": "Replace", "content": "y", )" + pattern + "}";
  holding(
      R"({"model": {"vocab": {"a": 0, "y": 1}, "merges": []}, "normalizer": )" +
      sequence("normalizers", replace) + R"(, "decoder": )" + sequence("decoders", replace) +
      R"(, "pre_tokenizer": )" +
      sequence("pretokenizers", R"({"type": "Split", "behavior": "Contiguous", )" + pattern + "}") +
      "}");
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // The sanitizers enlarge every frame.
  pthread_attr_setstacksize(&attributes, std::size_t{is_sanitized ? 1024 : 128} * 1024);
  const auto run = [](void* text) -> void* {
    std::string& path_then_text = *static_cast<std::string*>(text);
    const Tokenizer tokenizer = Tokenizer::load(path_then_text);
    path_then_text = tokenizer.decode(tokenizer.encode("axxa"));
    return nullptr;
  };
  std::string text = path;
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, run, &text) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  CHECK(text == "aya");
}

TEST_CASE("a child may load and encode, while its parent's thread does the same") {
  // The sanitizers' own allocator may be caught locked by a fork.
  if (is_sanitized) return;
  const std::vector<Dim> ids = Tokenizer::load(qwen_file).encode("the reel");
  std::atomic<bool> is_done = false;
  std::thread busy([&] {
    while (!is_done) Tokenizer::load(qwen_file).encode("the reel");
  });
  int failures = 0;
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(Tokenizer::load(qwen_file).encode("the reel") == ids ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    failures += status != 0;
  }
  is_done = true;
  busy.join();
  CHECK(failures == 0);
}

}  // namespace
}  // namespace reel::test
