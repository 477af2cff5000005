#include <algorithm>
#include <limits>
#include <numeric>

#include "autograd/modes.hpp"
#include "core/require.hpp"
#include "core/tensor_impl.hpp"
#include "mpi/communicator.hpp"
#include "mpi/cores.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/views.hpp"

namespace reel::mpi {

using namespace detail;

namespace {

Tensor on_host(const Tensor& x) { return untracked_contiguous(to_device(alias(x), cpu())); }

void require_constant(const Tensor& x) {
  require(!is_tracked(x), "the tensor {} is on the tape, but this has no derivative; detach it",
          x.shape());
}

void require_rank(Dim root, Dim size) {
  require(root >= 0 && root < size, "the root must be a rank from 0 to {}, not {}", size - 1, root);
}

std::string name_of(Combine combine) {
  if (combine == Combine::sum) return "sum";
  return combine == Combine::min ? "min" : "max";
}

/// Returns the root's x, on the CPU. Every rank gives its shape and dtype.
Tensor from_root(Communicator& communicator, const Tensor& x, Dim root, const Shape& shape,
                 DType dtype) {
  Tensor values = communicator.rank() == root ? on_host(x) : allocate(shape, {.dtype = dtype});
  communicator.transfers().broadcast(values, root);
  communicator.transfers().wait();
  return values;
}

Tensor reduced(Communicator& communicator, const Tensor& values, Combine combine) {
  Tensor result = allocate_like(values);
  communicator.transfers().all_reduce(values, combine, result);
  communicator.transfers().wait();
  return result;
}

}  // namespace

World::World(const WorldOptions& options, Where where) {
  const Frame frame("World", where);
  communicator_ = std::make_shared<Communicator>(options);
  share_cores(communicator().handle());
}

Communicator& World::communicator() const {
  require(communicator_ != nullptr,
          "this World, or the DataParallel that has it, has been moved from");
  return *communicator_;
}

Dim World::rank() const { return communicator().rank(); }
Dim World::size() const { return communicator().size(); }

Tensor World::share(const Tensor& x, Where where) const {
  const Frame frame("share", where);
  require(x.rank() > 0, "a scalar has no rows to share");
  const Dim rows = x.size(0);
  const auto start = [&](Dim rank) {
    return rank * (rows / size()) + std::min(rank, rows % size());
  };
  return slice(x, 0, start(rank()), start(rank() + 1));
}

Key World::own(Key key) const { return rank() == 0 ? key : key.fold("rank").fold(rank()); }

void World::barrier(Where where) const {
  const Frame frame("barrier", where);
  communicator().meet({"a call of barrier"});
  communicator().finish();
}

bool World::any(bool flag, Where where) const {
  const Frame frame("any", where);
  const std::vector<Dim> flags = communicator().meet({"a call of any"}, flag ? 1 : 0);
  communicator().finish();
  return std::find(flags.begin(), flags.end(), 1) != flags.end();
}

void World::require_same(const Metadata& settings, Where where) const {
  const Frame frame("require_same", where);
  Terms terms{"a call of require_same"};
  for (const auto& [name, value] : settings) terms.push_back(fmt::format("{} '{}'", name, value));
  communicator().meet(terms);
  communicator().finish();
}

Tensor World::broadcast(const Tensor& x, Dim root, Where where) const {
  const Frame frame("broadcast", where);
  require_rank(root, size());
  // The sizes come first, and then the dtype.
  std::vector<Dim> kind;
  if (rank() == root) {
    kind.assign(x.shape().begin(), x.shape().end());
    kind.push_back(static_cast<Dim>(x.dtype()));
    require_constant(x);
  }
  const Dim length =
      communicator().meet({fmt::format("a broadcast from rank {}", root)}, std::ssize(kind))[root];
  kind.resize(length);
  kind = from_root(communicator(), from_values(kind), root, {length}, DType::i64).to_vector<Dim>();
  Shape shape;
  for (Dim axis = 0; axis + 1 < length; ++axis) shape.push_back(kind[axis]);
  const Tensor values = from_root(communicator(), x, root, shape, static_cast<DType>(kind.back()));
  communicator().finish();
  if (rank() == root) return clone(x);
  return to_device(values, x.defined() ? x.device() : cpu());
}

Tensor World::all_reduce(const Tensor& x, Combine combine, Where where) const {
  const Frame frame("all_reduce", where);
  const Tensor values = on_host(x);
  require_constant(x);
  if (is_storage_only(x.dtype())) refuse_storage_only(x.dtype());
  require(x.dtype() != DType::boolean || combine != Combine::sum,
          "bool has no sum; use min or max, or cast it to i64");
  communicator().meet({fmt::format("an all_reduce to the {} of {}{}", name_of(combine),
                                   to_string(x.dtype()), to_string(x.shape()))});
  Tensor result = reduced(communicator(), values, combine);
  if (is_floating(x.dtype()) && combine != Combine::sum) {
    // MPI keeps a NaN or drops it, by the order of the ranks.
    const Tensor has_nan =
        reduced(communicator(), untracked_contiguous(is_nan(values)), Combine::max);
    result = reel::where(has_nan, std::numeric_limits<double>::quiet_NaN(), result);
  }
  communicator().finish();
  return to_device(result, x.device());
}

Tensor World::all_gather(const Tensor& x, Where where) const {
  const Frame frame("all_gather", where);
  const Tensor own = on_host(x.rank() == 0 ? unsqueeze(x, 0) : x);
  require_constant(x);
  Shape shape = own.shape();
  shape[0] = 1;
  const std::vector<Dim> rows = communicator().meet(
      {fmt::format("an all_gather of rows {}{}", to_string(x.dtype()), to_string(shape))},
      own.size(0));
  const Dim start = std::accumulate(rows.begin(), rows.begin() + rank(), Dim{0});
  shape[0] = std::accumulate(rows.begin(), rows.end(), Dim{0});
  const Tensor all = allocate(shape, own.options());
  assign(untracked_slice(all, 0, start, own.size(0)), own);
  communicator().transfers().all_gather(all, rows);
  communicator().finish();
  return to_device(all, x.device());
}

void World::synchronize(const NamedTensors& tensors, Dim root, Where where) const {
  const Frame frame("synchronize", where);
  const NoGrad no_grad;
  require_rank(root, size());
  Terms terms{fmt::format("a call of synchronize from rank {}", root)};
  for (const NamedTensor& entry : tensors) terms.push_back(term_for(entry));
  communicator().meet(terms);
  for (const NamedTensor& entry : tensors) {
    const Tensor& x = entry.tensor;
    const Tensor values = from_root(communicator(), x, root, x.shape(), x.dtype());
    if (rank() != root) assign(x, to_device(values, x.device()));
  }
  communicator().finish();
}

}  // namespace reel::mpi
