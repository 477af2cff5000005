#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "io/scratch.hpp"

using namespace reel;
using namespace reel::test;
namespace fs = std::filesystem;

namespace {

/// The message of `action` when no file may grow past `bytes`, as on a full disk.
std::string error_with_room_for(rlim_t bytes, const std::function<void()>& action) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{bytes, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  std::string message = error_of(action);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  return message;
}

}  // namespace

TEST_CASE_METHOD(Scratch, "a save that fails at any point keeps the old file and leaves no other") {
  const NamedTensors tensors{{"a", ones({3})}, {"b", ones({5000})}, {"c", ones({3})}};
  save(tensors, path);
  const std::size_t size = bytes().size();
  holding("old");
  for (std::size_t room = 0; room < size; room += room < 300 || room + 600 > size ? 7 : 499) {
    const std::string message = error_with_room_for(room, [&] { save(tensors, path); });
    CAPTURE(room, message);
    CHECK(message.find("cannot write '" + path + "'") != std::string::npos);
    CHECK(bytes() == "old");
    CHECK(file_count() == 1);
  }
  CHECK(error_with_room_for(size, [&] { save(tensors, path); }) == "no error");
}

TEST_CASE_METHOD(Scratch, "write_file replaces a file whole or not at all") {
  holding("the old text");
  CHECK(error_with_room_for(2, [&] { write_file(path, "new"); }) != "no error");
  CHECK(bytes() == "the old text");
  write_file(path, "new");
  CHECK(bytes() == "new");
  write_file(path, {});
  CHECK(bytes().empty());
  CHECK(file_count() == 1);
}

TEST_CASE_METHOD(Scratch, "a replaced file keeps its permissions") {
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(holding("old"), own);
  write_file(path, "new");
  CHECK(fs::status(path).permissions() == own);
}

TEST_CASE_METHOD(Scratch, "writing to a link writes to its target, even a new one") {
  const std::string link = folder + "/latest";
  fs::create_symlink("file", link);
  for (const char* text : {"first", "second"}) {
    write_file(link, text);
    CHECK(fs::is_symlink(link));
    CHECK(bytes() == text);
  }
}

TEST_CASE_METHOD(Scratch, "a pipe is written to, not replaced") {
  REQUIRE(mkfifo(path.c_str(), S_IRWXU) == 0);
  const int reader = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  write_file(path, "abc");
  std::string received(3, ' ');
  CHECK(read(reader, received.data(), received.size()) == 3);
  close(reader);
  CHECK(received == "abc");
  CHECK(fs::is_fifo(path));
}

TEST_CASE_METHOD(Scratch, "a path that cannot be written is refused with the reason") {
  CHECK_REFUSED(write_file(folder + "/no/file", "x"), "/no/file': No such file or directory");
  CHECK_REFUSED(write_file(folder, "x"), "Is a directory");
  CHECK_REFUSED(write_file("", "x"), "cannot write ''");
  CHECK(file_count() == 0);
}
