#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "io/files.hpp"
#include "io/folders.hpp"
#include "io/scratch.hpp"
#include "reliability/file_calls.hpp"

namespace reel::test {
namespace {

/// A folder that keeps one checkpoint, whose tensors are full of its step.
struct Saving : Scratch {
  Saving() { save_step(1); }

  void save_step(Dim step) const {
    for (const NamedTensor& entry : state.model) assign(entry.tensor, step);
    CheckpointFolder(folder, {.keep = 1}).save(state, {step});
  }

  /// The step that a restore finds, after checking that it is whole.
  Dim restored_step() const {
    const Restored restored = CheckpointFolder(folder).restore(state);
    const Dim step = restored.position.value().step;
    CHECK(restored.damaged.empty());
    for (const NamedTensor& entry : state.model) CHECK(all(entry.tensor == step).item<bool>());
    return step;
  }

  const TrainingState state{{{"a", zeros({3})}, {"b", zeros({5000})}}};
};

const std::vector<std::string> calls_of_a_save{"fopen",  "fwrite", "fwrite", "fwrite",
                                               "fflush", "fsync",  "rename", "fsync"};

/// Runs `action` in a new process, which is killed just before its n-th call that writes.
void kill_at_call(std::size_t n, const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    watch_file_calls(action, [&](std::size_t call) { return call == n ? raise(SIGKILL) : 0; });
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  REQUIRE(WIFSIGNALED(status));
}

TEST_CASE_METHOD(Saving, "a save flushes the file, renames it, and flushes the folder") {
  CHECK(watch_file_calls([&] { save_step(2); }) == calls_of_a_save);
}

TEST_CASE_METHOD(Saving,
                 "whichever write fails, the error says why and the last checkpoint stays") {
  const auto [error, reason] =
      GENERATE(std::pair(ENOSPC, "No space left on device"), std::pair(EIO, "Input/output error"));
  const std::string expected = reason;
  for (std::size_t n = 1; n <= calls_of_a_save.size(); ++n) {
    CAPTURE(n);
    const auto fault = [n, code = error](std::size_t call) { return call == n ? code : 0; };
    const std::size_t open_files = detail::names_in("/proc/self/fd").size();
    CHECK_REFUSED(watch_file_calls([&] { save_step(2); }, fault), expected);
    CHECK(detail::names_in("/proc/self/fd").size() == open_files);
    // If only the folder's flush fails, the new file is whole but may not last, so both stay.
    const Dim checkpoints = n < calls_of_a_save.size() ? 1 : 2;
    CHECK(file_count() == checkpoints);
    CHECK(restored_step() == checkpoints);
  }
  save_step(3);
  CHECK(file_count() == 1);
}

TEST_CASE("a full device is an error, though the bytes fit in a buffer") {
  CHECK_REFUSED(save({{"x", ones({1})}}, "/dev/full"), "No space left on device");
}

TEST_CASE_METHOD(Saving,
                 "a kill at any write leaves a whole checkpoint, and the next save tidies") {
  Dim step = 1;
  for (std::size_t n = 1; n <= calls_of_a_save.size(); ++n) {
    CAPTURE(n);
    kill_at_call(n, [&] { save_step(step + 1); });
    CHECK(file_count() == (n > 1 ? 2 : 1));
    CHECK(restored_step() == (n < calls_of_a_save.size() ? step : step + 1));
    save_step(step += 2);
    CHECK(file_count() == 1);
  }
}

TEST_CASE_METHOD(Scratch, "writing a file again removes what a killed write of it left") {
  for (int kill = 0; kill < 3; ++kill) kill_at_call(3, [&] { write_file(path, "lost"); });
  CHECK(file_count() == 1);
  write_file(path, "kept");
  CHECK(file_count() == 1);
  CHECK(bytes() == "kept");
}

TEST_CASE_METHOD(Scratch, "the temporary file of a write in progress is not taken for stale") {
  detail::OutputFile slow(path);
  slow.write("slow");
  write_file(path, "quick");
  CheckpointFolder(folder).save({}, {});
  slow.commit();
  CHECK(bytes() == "slow");
}

/// A folder whose "weights" and "config" are replaced and whose "index" is removed.
struct Updating : Scratch {
  void write_old() const {
    for (const char* name : {"/weights", "/index", "/config"}) write_file(folder + name, "old");
  }

  void update() const {
    detail::FolderUpdate update(folder);
    write_file(update.stage("weights"), "new");
    write_file(update.stage("config"), "new");
    update.remove("index");
    update.commit();
  }

  std::string contents() const {
    std::string all;
    for (const char* name : {"/weights", "/index", "/config"}) {
      all += detail::has_file(folder + name) ? read_text(folder + name) + " " : "- ";
    }
    return all;
  }

  std::size_t calls_of_an_update() const {
    write_old();
    return watch_file_calls([&] { update(); }).size();
  }
};

TEST_CASE_METHOD(Updating, "whichever write of an update fails, the folder is as it was") {
  const std::size_t calls = calls_of_an_update();
  CHECK(contents() == "new - new ");
  // The last call only flushes the folder, when all is in place.
  for (std::size_t n = 1; n < calls; ++n) {
    CAPTURE(n);
    write_old();
    const auto fault = [n](std::size_t call) { return call == n ? EIO : 0; };
    CHECK_REFUSED(watch_file_calls([&] { update(); }, fault), "Input/output error");
    CHECK(contents() == "old old old ");
    CHECK(file_count() == 3);
  }
}

TEST_CASE_METHOD(Updating, "a killed update leaves no mixture with a config, and the next tidies") {
  const std::size_t calls = calls_of_an_update();
  for (std::size_t n = 1; n <= calls; ++n) {
    write_old();
    kill_at_call(n, [&] { update(); });
    const std::string left = contents();
    CAPTURE(n, left);
    CHECK((left == "old old old " || left == "new - new " || left.ends_with("- ")));
    (void)detail::FolderUpdate(folder);
    CHECK(contents().starts_with(left == "old old old " ? "old" : "new"));
    CHECK(contents().ends_with(left == "old old old " ? "old " : "new "));
    CHECK_FALSE(std::filesystem::exists(folder + "/.reel-update"));
  }
}

TEST_CASE_METHOD(Scratch, "two writers of one file each replace it whole", "[threads]") {
  const auto write_many = [&](char letter) {
    return error_of([&] {
      for (int i = 0; i < 50; ++i) {
        write_file(path, std::string(10000, letter));
        const std::string seen = bytes();
        if (seen != std::string(10000, seen[0])) fail("the file was mixed or cut");
      }
    });
  };
  std::string other;
  std::thread thread([&] { other = write_many('a'); });
  const std::string own = write_many('b');
  thread.join();
  CHECK(own == "no error");
  CHECK(other == "no error");
  CHECK(file_count() == 1);
}

}  // namespace
}  // namespace reel::test
