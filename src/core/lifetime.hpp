#pragma once

#include <cxxabi.h>
#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

// A host may call reel from a static's initialiser or destructor, an atexit handler, a
// thread_local's destructor and the child of a fork. So each static and thread_local of the library
// is a constant or constinit, with a trivial destructor, or else comes from here.
namespace reel::detail {

/// The process's one result of the lambda `make`, which is made on first use and never destroyed.
/// Unlike a local static, it has no lock that a fork could leave taken. So threads that race may
/// each run `make`, and all but one result are dropped.
template <class Make>
auto& per_process(Make make) {
  using T = decltype(make());
  static constinit std::atomic<T*> kept{nullptr};
  T* first = kept.load(std::memory_order_acquire);
  if (first != nullptr) [[likely]] {
    return *first;
  }
  std::unique_ptr<T> made(new T(make()));
  return kept.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
}

/// This thread's one result of the lambda `make`. Like a thread_local, it is destroyed as the
/// thread ends. Unlike one, it is made again if a later destructor asks for it.
template <class Make>
auto& per_thread(Make make) {
  using T = decltype(make());
  static thread_local constinit T* kept = nullptr;
  if (kept == nullptr) [[unlikely]] {
    kept = new T(make());
    // The address of this keeps a shared library that holds reel loaded until the thread ends.
    static constinit char library = 0;
    abi::__cxa_thread_atexit([](void*) { delete std::exchange(kept, nullptr); }, nullptr, &library);
  }
  return *kept;
}

/// A constant of this type, beside a constinit mutex, makes `fork` wait for that mutex. The child
/// then finds it free, and what it guards whole. Its holder must take no other such mutex.
template <std::mutex& Mutex>
struct HeldAcrossFork {
  HeldAcrossFork() {
    const auto unlock = [] { Mutex.unlock(); };
    pthread_atfork([] { Mutex.lock(); }, unlock, unlock);
  }
};

}  // namespace reel::detail
