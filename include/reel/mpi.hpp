#pragma once

#include <memory>
#include <optional>

#include "reel/gradients.hpp"
#include "reel/io.hpp"
#include "reel/key.hpp"
#include "reel/named_tensors.hpp"

// Training on several processes. Link reel::mpi.
namespace reel {

namespace detail {
class Communicator;
}

namespace mpi {

enum class Combine { sum, min, max };

struct WorldOptions {
  /// `MPI_Comm_c2f` of a communicator of yours, to use instead of MPI_COMM_WORLD.
  std::optional<int> communicator{};
  /// How long a rank that an exception takes out of the world waits for the others to notice.
  /// After that, it aborts the job as it exits.
  double grace_seconds = 10;
};

/// The processes of a job, as a shared handle for one thread at a time. All ranks make it, and
/// make its calls from `barrier` on, in the same order. Where they differ, or one has left, the
/// others throw instead of waiting. A rank leaves when its last handle is destroyed.
class World {
 public:
  /// Initialises MPI unless the program has, and then finalises it at exit. Without a launcher
  /// the size is 1. Sets `threads()` to this rank's share of the cores that it is bound to, unless
  /// OpenMP's variables or `set_threads` have chosen otherwise.
  explicit World(const WorldOptions& options = {}, Where where = {});

  Dim rank() const;
  Dim size() const;

  /// This rank's consecutive rows of x, as a view. Shares differ by at most one row, and may be
  /// empty.
  Tensor share(const Tensor& x, Where where = {}) const;
  /// A different key for each rank, as dropout needs. Rank 0's is `key` itself.
  [[nodiscard]] Key own(Key key) const;

  void barrier(Where where = {}) const;
  /// Whether `flag` is true on any rank.
  bool any(bool flag, Where where = {}) const;
  /// Throws, naming the first difference, unless all ranks give the same settings.
  void require_same(const Metadata& settings, Where where = {}) const;

  // These three have no derivative, and throw if x is on the tape.
  /// A copy of the root's x. The others' x may be undefined, and gives only the device.
  [[nodiscard]] Tensor broadcast(const Tensor& x, Dim root = 0, Where where = {}) const;
  /// Combines the ranks' x element by element. All get the same bits.
  [[nodiscard]] Tensor all_reduce(const Tensor& x, Combine combine = Combine::sum,
                                  Where where = {}) const;
  /// Joins the ranks' x along axis 0, whose size may differ. A scalar counts as one row.
  [[nodiscard]] Tensor all_gather(const Tensor& x, Where where = {}) const;

  /// Overwrites `tensors` with the root's. Throws first if names, shapes or dtypes differ.
  void synchronize(const NamedTensors& tensors, Dim root = 0, Where where = {}) const;

 private:
  friend class DataParallel;
  /// Throws if this handle has been moved from.
  detail::Communicator& communicator() const;

  std::shared_ptr<detail::Communicator> communicator_;
};

struct DataParallelOptions {
  /// Gradients are sent as soon as this many bytes of them are complete.
  Dim bucket_bytes = Dim{4} << 20;
};

/// Means over the tokens of all ranks and micro-batches, with the same bits on every rank.
struct Averaged {
  /// There is none for a parameter that no rank reached.
  Gradients gradients{};
  double loss = 0;
  double tokens = 0;
};

/// Trains one copy of a model on each rank.
class DataParallel {
 public:
  /// Gives every rank the values that rank 0 has in `state`, which is `model.state()`. Throws,
  /// naming the difference, if the ranks differ in those tensors or in their CPUs' kernels.
  DataParallel(const World& world, const NamedTensors& state,
               const DataParallelOptions& options = {}, Where where = {});

  /// Keeps a micro-batch's gradients for the next `backward`, and does not communicate.
  /// `loss` is a mean over `tokens`, and is ignored if that is 0.
  void accumulate(const Tensor& loss, double tokens, Where where = {});

  /// Takes the step's last or only micro-batch, as `accumulate` does, and sends gradients while
  /// it computes the rest. All ranks call it, even one with no tokens. It also averages the running
  /// statistics that batch norm has moved, by the ranks' tokens, so that all ranks have the same.
  [[nodiscard]] Averaged backward(const Tensor& loss, double tokens, Where where = {});

 private:
  World world_;
  NamedTensors state_;
  DataParallelOptions options_;
  /// Of this rank's micro-batches so far: sums, not means.
  Averaged sums_;
};

}  // namespace mpi
}  // namespace reel
