#include "mpi/statistics.hpp"

#include <algorithm>

#include "core/tensor_impl.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/views.hpp"

namespace reel::detail {

std::vector<double> drift_weights(const NamedTensors& state, double tokens) {
  std::vector<double> weights;
  for (const NamedTensor& entry : state) {
    // A rank with no tokens must still be heard if it alone has drifted.
    weights.push_back(impl(entry.tensor).storage->has_drifted ? std::max(tokens, 1e-100) : 0);
  }
  return weights;
}

void average_drifted(Communicator& communicator, const NamedTensors& state,
                     std::span<const double> weights, std::span<const double> totals) {
  std::vector<Tensor> drifted;
  std::vector<Tensor> terms;
  std::vector<Dim> sizes;
  std::size_t place = 0;
  for (const NamedTensor& entry : state) {
    const double weight = weights[place];
    const double total = totals[place++];
    if (total == 0) continue;
    drifted.push_back(entry.tensor);
    terms.push_back(flatten(cast(to_device(entry.tensor, cpu()), DType::f64)) * (weight / total));
    sizes.push_back(entry.tensor.numel());
  }
  if (drifted.empty()) return;

  const Tensor own = concat(terms, 0);
  const Tensor sums = allocate_like(own);
  communicator.meet({"an average of running statistics"});
  communicator.transfers().all_reduce(own, mpi::Combine::sum, sums);
  communicator.finish();
  const std::vector<Tensor> means = split(sums, 0, sizes);
  for (std::size_t i = 0; i < drifted.size(); ++i) {
    const Tensor& x = drifted[i];
    const Tensor values = cast(is_floating(x.dtype()) ? means[i] : round(means[i]), x.dtype());
    assign(x, to_device(reshape(values, x.shape()), x.device()));
    impl(x).storage->has_drifted = false;
  }
}

}  // namespace reel::detail
