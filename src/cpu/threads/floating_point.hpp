#pragma once

#include <cfenv>

namespace reel::detail::host {

/// This records the thread's rounding mode and its handling of subnormal numbers.
class FloatingPointMode {
 public:
  // Where the C library has them, its functions for the modes alone are quicker.
#ifdef FE_DFL_MODE
  FloatingPointMode() { fegetmode(&mode_); }
  void apply() const { fesetmode(&mode_); }

 private:
  femode_t mode_;
#else
  FloatingPointMode() { std::fegetenv(&mode_); }
  void apply() const { std::fesetenv(&mode_); }

 private:
  std::fenv_t mode_;
#endif
};

/// While it lives, this thread's subnormal results become zero. x86 is many times slower on
/// them, and the far tail of a softmax is full of them.
class FlushSubnormals {
 public:
  FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals();

 private:
  [[maybe_unused]] unsigned previous_ = 0;
};

}  // namespace reel::detail::host
