#include "cpu/settings.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/target.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace reel::detail::HWY_NAMESPACE {
namespace {

const char* own_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace reel::detail::HWY_NAMESPACE

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(own_name);

// Asking hwy::SupportedTargets instead would undo a forced choice.
const char* running_vector_target() { return HWY_DYNAMIC_DISPATCH(own_name)(); }

}  // namespace reel::detail
#endif
