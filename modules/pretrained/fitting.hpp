#pragma once

#include "pretrained/spec.hpp"

namespace reel::nn::detail {

/// The spec of the family that computes what a model with these options does, which have every
/// default filled in. Throws if there is none, and names the options in the way of the nearest.
ModelSpec fitting_spec(const SkeletonOptions& skeleton, const FamilyOptions& options);

}  // namespace reel::nn::detail
