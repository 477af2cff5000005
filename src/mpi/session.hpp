#pragma once

#include <mpi.h>

#include <functional>

// These functions manage MPI's life in this process.
namespace reel::detail {

/// Throws unless an MPI call succeeded.
void check_mpi(int status);

/// Initialises MPI unless it is already, and then finalises it at exit.
void start_mpi();

/// Throws unless MPI is still running, and lets this thread call it.
void require_mpi_usable();

/// Calls `farewell` as MPI is finalised, whoever does that, unless it is cancelled first.
void at_finalize(const void* owner, std::function<void()> farewell);
void cancel_at_finalize(const void* owner);

/// Finalising waits for all ranks, so it would hang if they wait for this one. Aborting at once
/// would lose the message of the exception that is on its way to the program's handler.
void abort_at_finalize();

}  // namespace reel::detail
