// The linker's --wrap sends each call of f here as __wrap_f, and names the true one __real_f.
#include "reliability/file_calls.hpp"

#include <cerrno>
#include <cstdio>
#include <utility>

namespace {

struct Watch {
  explicit Watch(std::function<int(std::size_t)> chosen) : fault(std::move(chosen)) {
    current = this;
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { current = nullptr; }

  static inline thread_local Watch* current = nullptr;
  std::function<int(std::size_t)> fault;
  std::vector<std::string> calls;
};

bool fails(const char* call) {
  Watch* watch = Watch::current;
  if (watch == nullptr) return false;
  watch->calls.emplace_back(call);
  const int error = watch->fault ? watch->fault(watch->calls.size()) : 0;
  if (error != 0) errno = error;
  return error != 0;
}

}  // namespace

std::vector<std::string> reel::test::watch_file_calls(
    const std::function<void()>& action, const std::function<int(std::size_t)>& fault) {
  const Watch watch(fault);
  action();
  return watch.calls;
}

extern "C" {

decltype(std::fopen) __real_fopen;
decltype(std::fwrite) __real_fwrite;
decltype(std::fflush) __real_fflush;
int __real_fsync(int file);
int __real_rename(const char* from, const char* to);

std::FILE* __wrap_fopen(const char* path, const char* mode) {
  return mode[0] == 'w' && fails("fopen") ? nullptr : __real_fopen(path, mode);
}

std::size_t __wrap_fwrite(const void* data, std::size_t size, std::size_t count, std::FILE* file) {
  return __real_fwrite(data, size, fails("fwrite") ? count / 2 : count, file);
}

int __wrap_fflush(std::FILE* file) { return fails("fflush") ? EOF : __real_fflush(file); }

int __wrap_fsync(int file) { return fails("fsync") ? -1 : __real_fsync(file); }

int __wrap_rename(const char* from, const char* to) {
  return fails("rename") ? -1 : __real_rename(from, to);
}
}
