#pragma once

#include <algorithm>

#include "core/function_ref.hpp"
#include "core/view.hpp"

namespace reel::detail::host {

/// This many elements of light work are worth a task of their own.
constexpr Dim grain = 8192;

/// Runs body(0) to body(count - 1), each once, on any threads and in any order. So what a task
/// computes must not depend on the thread count. Inside a task, it is a plain loop.
/// An exception from a task is thrown again here.
void parallel_for(Dim count, FunctionRef<void(Dim)> body);

/// Says how many threads a parallel_for would get here.
Dim available_threads();

/// Calls body(begin, end) for consecutive blocks of [0, count).
inline void parallel_blocks(Dim count, Dim block, FunctionRef<void(Dim, Dim)> body) {
  parallel_for(ceil_div(count, block),
               [&](Dim task) { body(task * block, std::min(count, (task + 1) * block)); });
}

/// Calls body(index) for each of [0, count), with `per_task` of them in a task.
inline void parallel_each(Dim count, Dim per_task, FunctionRef<void(Dim)> body) {
  parallel_blocks(count, per_task, [&](Dim begin, Dim end) {
    for (Dim index = begin; index < end; ++index) body(index);
  });
}

/// Says how many rows of a given width make up a task.
inline Dim rows_per_task(Dim width) { return ceil_div(grain, std::max<Dim>(width, 1)); }

}  // namespace reel::detail::host
