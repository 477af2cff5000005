#pragma once

#include <mpi.h>

#include <list>
#include <vector>

#include "reel/mpi.hpp"

namespace reel::detail {

/// Transfers holds the non-blocking collectives that are under way on a communicator, and the
/// memory that they use. All tensors are contiguous and on the CPU, and may have any size.
class Transfers {
 public:
  /// MPI counts in `int` and copies what it reduces, so a longer message goes in pieces.
  static constexpr Dim piece_bytes = Dim{16} << 20;

  explicit Transfers(MPI_Comm comm) : comm_(comm) {}

  // Each of these starts one, and all ranks must start them in the same order.
  void broadcast(const Tensor& x, Dim root);
  /// This is not done in place, for which Open MPI has only a slow tree.
  void all_reduce(const Tensor& x, mpi::Combine combine, const Tensor& out);
  /// Each rank has filled its own `rows[rank]` rows of x, and gets those of the others.
  void all_gather(const Tensor& x, const std::vector<Dim>& rows);

  /// MPI moves data only while it is called. Returns whether all are done.
  bool progress();
  void wait();

  /// Leaks the memory of those under way, which cannot be cancelled.
  void abandon();

 private:
  struct Transfer {
    Tensor read;
    Tensor written;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  MPI_Request* add(const Tensor& read, const Tensor& written);

  MPI_Comm comm_;
  std::list<Transfer> pending_;
};

}  // namespace reel::detail
