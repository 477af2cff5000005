// Standard input and output, as a host may have set them up.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "io/scratch.hpp"

using namespace reel;
using namespace reel::test;

namespace {

/// Puts `replacement` in the place of a standard descriptor while it lives.
class Redirection {
 public:
  Redirection(int standard, int replacement) : standard_(standard), saved_(dup(standard)) {
    std::fflush(stdout);
    dup2(replacement, standard);
    close(replacement);
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() {
    std::fflush(stdout);
    dup2(saved_, standard_);
    close(saved_);
    std::clearerr(stdin);
    std::cin.clear();
  }

 private:
  int standard_;
  int saved_;
};

}  // namespace

TEST_CASE("a read of standard input that signals interrupt goes on to the end") {
  struct sigaction interrupt {};
  struct sigaction usual {};
  interrupt.sa_handler = [](int) {};
  sigaction(SIGUSR1, &interrupt, &usual);
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const Redirection input(STDIN_FILENO, ends[0]);
  std::atomic<Dim> written = 0;
  std::thread writer([&, reader = pthread_self()] {
    for (int line = 0; line < 10; ++line) {
      written += write(ends[1], "line\n", 5);
      std::this_thread::sleep_for(std::chrono::milliseconds(3));
      pthread_kill(reader, SIGUSR1);
    }
    close(ends[1]);
  });
  const std::vector<std::string> lines = read_lines(std::cin, "standard input");
  writer.join();
  sigaction(SIGUSR1, &usual, nullptr);
  CHECK(written == 50);
  CHECK(lines == std::vector<std::string>(10, "line"));
}

TEST_CASE_METHOD(Scratch, "standard input that cannot be read is not an empty text") {
  const Redirection input(STDIN_FILENO, open(folder.c_str(), O_RDONLY));
  CHECK_REFUSED(read_text(std::cin, "input"), "cannot read 'input': Is a directory");
}

TEST_CASE_METHOD(Scratch, "a write to standard output's file goes where the output stands") {
  const int mode = GENERATE(O_APPEND, O_TRUNC);
  const std::string name = GENERATE("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1");
  {
    const Redirection output(STDOUT_FILENO, open(holding("log ").c_str(), O_WRONLY | mode));
    std::fputs("before ", stdout);
    write_file(name, "ours ");
    std::fputs("after", stdout);
  }
  CHECK(bytes() == (mode == O_APPEND ? "log before ours after" : "before ours after"));
}
