#include "reel/average.hpp"

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"

namespace reel {

using detail::require;

struct Average::Sums {
  NamedTensors tensors;
  std::map<std::string, DType> dtypes;
  Dim count = 0;
};

void Average::add(const NamedTensors& version, Where where) {
  const Frame frame("Average::add", where);
  const NoGrad no_grad;
  const Sums none;
  const Sums& earlier = sums_ ? *sums_ : none;
  for (const NamedTensor& sum : earlier.tensors) {
    require(version.contains(sum.name), "this version lacks {}", sum.name);
  }
  Sums sums;
  for (const auto& [name, tensor, aliases] : version) {
    const bool floats = is_floating(tensor.dtype());
    Tensor sum = clone(floats ? cast(tensor, DType::f64) : tensor);
    if (earlier.count > 0) {
      require(earlier.dtypes.contains(name), "the earlier versions lack {}", name);
      const Tensor before = earlier.tensors.at(name);
      require(tensor.shape() == before.shape() && tensor.dtype() == earlier.dtypes.at(name),
              "{} is {} {}, but {} {} in the earlier versions", name, tensor.dtype(),
              tensor.shape(), earlier.dtypes.at(name), before.shape());
      if (floats) sum = before + sum;
    }
    sums.tensors.add({name, sum, aliases});
    sums.dtypes[name] = tensor.dtype();
  }
  sums.count = earlier.count + 1;
  sums_ = std::make_shared<const Sums>(std::move(sums));
}

NamedTensors Average::mean(Where where) const {
  const Frame frame("Average::mean", where);
  require(sums_ != nullptr, "nothing has been added");
  NamedTensors means;
  for (const auto& [name, sum, aliases] : sums_->tensors) {
    const DType dtype = sums_->dtypes.at(name);
    means.add({name, is_floating(dtype) ? cast(sum / sums_->count, dtype) : clone(sum), aliases});
  }
  return means;
}

}  // namespace reel
