#pragma once

#include "reel/shape.hpp"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define REEL_TEST_FINDS_LEAKS
#endif
#endif

namespace reel::test {

/// A thread count that cuts work unevenly. LLVM's OpenMP leaks when a team grows past twice the
/// cores, so a build that looks for leaks uses fewer.
#ifdef REEL_TEST_FINDS_LEAKS
inline constexpr Dim uneven_threads = 3;
#else
inline constexpr Dim uneven_threads = 7;
#endif

}  // namespace reel::test
