#include "cpu/threads/floating_point.hpp"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace reel::detail::host {

#ifdef __SSE__
FlushSubnormals::FlushSubnormals() : previous_(_MM_GET_FLUSH_ZERO_MODE()) {
  if (previous_ != _MM_FLUSH_ZERO_ON) _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
}
FlushSubnormals::~FlushSubnormals() {
  if (previous_ != _MM_FLUSH_ZERO_ON) _MM_SET_FLUSH_ZERO_MODE(previous_);
}
#else
FlushSubnormals::FlushSubnormals() = default;
FlushSubnormals::~FlushSubnormals() = default;
#endif

}  // namespace reel::detail::host
