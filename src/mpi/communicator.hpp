#pragma once

#include <exception>
#include <string>
#include <vector>

#include "mpi/transfers.hpp"

namespace reel::detail {

/// The ranks must agree on the terms: the call, and then its details. Each fits "rank 0 has ...".
using Terms = std::vector<std::string>;

/// Returns the term for a tensor's name, dtype and shape.
std::string term_for(const NamedTensor& entry);

/// A Communicator is a private copy of an MPI communicator. Every collective call opens with `meet`
/// and closes with `finish`. A rank that leaves comes to one last meeting, which is how the others
/// learn of it.
class Communicator {
 public:
  explicit Communicator(const mpi::WorldOptions& options);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  Dim rank() const { return rank_; }
  Dim size() const { return size_; }
  MPI_Comm handle() const { return comm_; }
  Transfers& transfers() { return transfers_; }

  /// Waits for all ranks, and returns the `number` of each. Throws on all of them if their terms
  /// differ, after which they can go on, or if one has left.
  std::vector<Dim> meet(const Terms& terms, Dim number = 0);
  /// Waits for the transfers. A call that never gets here has left the ranks out of step for good.
  void finish();

 private:
  void start_meeting(Dim digest, Dim number);
  Terms terms_of(Dim rank, const Terms& own);
  bool say_farewell();
  void leave() noexcept;

  MPI_Comm comm_;
  Transfers transfers_{comm_};
  int rank_ = 0;
  int size_ = 0;
  double grace_seconds_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  /// The result [size, 2] has each rank's digest of its terms, and its number.
  Tensor meeting_;
  bool in_call_ = false;
  std::optional<Dim> departed_;
};

}  // namespace reel::detail
