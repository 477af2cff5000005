#include "mpi/transfers.hpp"

#include <algorithm>

#include "core/lifetime.hpp"
#include "core/tensor_impl.hpp"
#include "mpi/session.hpp"

namespace reel::detail {
namespace {

Dim bytes_of(const Tensor& x) { return size_of(x.dtype(), x.numel()); }

/// Calls `start(offset, bytes)` for each piece of x.
void in_pieces(const Tensor& x, FunctionRef<void(Dim, int)> start) {
  for (Dim offset = 0; offset < bytes_of(x); offset += Transfers::piece_bytes) {
    start(offset, static_cast<int>(std::min(Transfers::piece_bytes, bytes_of(x) - offset)));
  }
}

MPI_Datatype type_of(DType dtype) {
  if (dtype == DType::f32) return MPI_FLOAT;
  if (dtype == DType::f64) return MPI_DOUBLE;
  return dtype == DType::i64 ? MPI_INT64_T : MPI_UINT8_T;
}

MPI_Op op_of(mpi::Combine combine) {
  if (combine == mpi::Combine::sum) return MPI_SUM;
  return combine == mpi::Combine::min ? MPI_MIN : MPI_MAX;
}

}  // namespace

MPI_Request* Transfers::add(const Tensor& read, const Tensor& written) {
  pending_.push_back({read, written});
  return &pending_.back().request;
}

void Transfers::broadcast(const Tensor& x, Dim root) {
  in_pieces(x, [&](Dim offset, int bytes) {
    check_mpi(MPI_Ibcast(view(x).data + offset, bytes, MPI_BYTE, static_cast<int>(root), comm_,
                         add(x, x)));
  });
}

void Transfers::all_reduce(const Tensor& x, mpi::Combine combine, const Tensor& out) {
  in_pieces(x, [&](Dim offset, int bytes) {
    check_mpi(MPI_Iallreduce(view(x).data + offset, view(out).data + offset,
                             bytes / static_cast<int>(size_of(x.dtype())), type_of(x.dtype()),
                             op_of(combine), comm_, add(x, out)));
  });
}

void Transfers::all_gather(const Tensor& x, const std::vector<Dim>& rows) {
  if (x.numel() == 0) return;
  const Dim row_bytes = bytes_of(x) / x.size(0);
  const bool is_long = bytes_of(x) > piece_bytes;
  const std::size_t ranks = rows.size();
  // MPI reads the counts and the places until the transfer is done.
  const Tensor layout = allocate({2, std::ssize(rows)}, {.dtype = DType::i64});
  int* const counts = view(layout).as<int>();
  int* const places = counts + ranks;
  Dim start = 0;
  for (std::size_t rank = 0; rank < ranks; start += rows[rank++]) {
    if (is_long) {
      broadcast(untracked_slice(x, 0, start, rows[rank]), static_cast<Dim>(rank));
    } else {
      counts[rank] = static_cast<int>(rows[rank] * row_bytes);
      places[rank] = static_cast<int>(start * row_bytes);
    }
  }
  if (is_long) return;
  check_mpi(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, view(x).data, counts, places, MPI_BYTE,
                            comm_, add(layout, x)));
}

bool Transfers::progress() {
  pending_.remove_if([](Transfer& transfer) {
    int done = 0;
    check_mpi(MPI_Test(&transfer.request, &done, MPI_STATUS_IGNORE));
    return done != 0;
  });
  return pending_.empty();
}

void Transfers::wait() {
  for (; !pending_.empty(); pending_.pop_front()) {
    check_mpi(MPI_Wait(&pending_.front().request, MPI_STATUS_IGNORE));
  }
}

void Transfers::abandon() {
  auto& leaked = per_process([] { return std::list<Transfer>(); });
  leaked.splice(leaked.end(), pending_);
}

}  // namespace reel::detail
