#include "reel/average.hpp"

#include "core/require.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"

namespace reel {

using detail::require;

void Average::add(const NamedTensors& version, Where where) {
  const Frame frame("Average::add", where);
  const NoGrad no_grad;
  for (const NamedTensor& sum : sums_) {
    require(version.contains(sum.name), "this version lacks {}", sum.name);
  }
  NamedTensors sums;
  std::map<std::string, DType> dtypes;
  for (const auto& [name, tensor, aliases] : version) {
    const bool floats = is_floating(tensor.dtype());
    Tensor sum = clone(floats ? cast(tensor, DType::f64) : tensor);
    if (count_ > 0) {
      require(dtypes_.contains(name), "the earlier versions lack {}", name);
      const Tensor before = sums_.at(name);
      require(tensor.shape() == before.shape() && tensor.dtype() == dtypes_.at(name),
              "{} is {} {}, but {} {} in the earlier versions", name, tensor.dtype(),
              tensor.shape(), dtypes_.at(name), before.shape());
      if (floats) sum = before + sum;
    }
    sums.add({name, sum, aliases});
    dtypes[name] = tensor.dtype();
  }
  sums_ = std::move(sums);
  dtypes_ = std::move(dtypes);
  ++count_;
}

NamedTensors Average::mean(Where where) const {
  const Frame frame("Average::mean", where);
  require(count_ > 0, "nothing has been added");
  NamedTensors means;
  for (const auto& [name, sum, aliases] : sums_) {
    const DType dtype = dtypes_.at(name);
    means.add({name, is_floating(dtype) ? cast(sum / count_, dtype) : clone(sum), aliases});
  }
  return means;
}

}  // namespace reel
