#pragma once

#include <mpi.h>

namespace reel::detail {

/// Sets this rank's threads to the cores that it is bound to, where a core that k ranks are bound
/// to counts as 1 / k. A count that the user chose stays. All ranks call it.
void share_cores(MPI_Comm comm);

}  // namespace reel::detail
