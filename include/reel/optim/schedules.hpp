#pragma once

#include "reel/error.hpp"
#include "reel/shape.hpp"

// A schedule is a pure function from the step, counted from 0, to the factor on the learning rate
// that Optimizer::step takes. Each starts with (step + 1) / warmup for `warmup` steps.
namespace reel::optim {

struct DecayOptions {
  /// The length of the run, warm-up included. From this step on the factor is `floor`.
  Dim steps = 0;
  Dim warmup = 0;
  double floor = 0;
};

/// Half a cosine from 1 down to the floor.
double cosine_schedule(Dim step, const DecayOptions& options, Where where = {});

/// A straight line from 1 down to the floor.
double linear_schedule(Dim step, const DecayOptions& options, Where where = {});

/// sqrt(warmup / (step + 1)), as in "Attention Is All You Need".
double inverse_sqrt_schedule(Dim step, Dim warmup, Where where = {});

}  // namespace reel::optim
