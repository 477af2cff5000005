#pragma once

#include <cstddef>

#include "reel/shape.hpp"

namespace reel::detail::host {

/// The memory is not zeroed. Throws if the system has no more, or at the memory limit.
std::byte* allocate(Dim bytes);
void release(std::byte* data, Dim bytes) noexcept;

/// A Scratch is a kernel's working memory, which is not zeroed.
template <class T>
class Scratch {
 public:
  explicit Scratch(Dim count) : bytes_(count * Dim{sizeof(T)}), data_(allocate(bytes_)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(data_, bytes_); }

  T* data() const { return reinterpret_cast<T*>(data_); }

 private:
  Dim bytes_;
  std::byte* data_;
};

/// Kernels that run inside one another each have a workspace of their own.
enum class Workspace { gemm, attention, count };

/// Returns at least `bytes` that this thread keeps from call to call, so that they stay in its
/// cache. It is for sizes that do not grow with the input.
std::byte* workspace_bytes(Workspace which, Dim bytes);

template <class T>
T* workspace(Workspace which, Dim count) {
  return reinterpret_cast<T*>(workspace_bytes(which, count * Dim{sizeof(T)}));
}

}  // namespace reel::detail::host
