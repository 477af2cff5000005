#include "models/dynamic_bias.hpp"

#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {

DynamicBias::DynamicBias(const Scope& scope, const StackOptions& options, bool causal)
    : Module(scope, "DynamicBias"),
      causal_(causal),
      log_distance_(options.position_variants.dynamic.log_distance) {
  const DynamicBiasOptions& o = options.position_variants.dynamic;
  for (Dim i = 0; i <= o.depth; ++i) {
    layers_.emplace_back(scope["layers"][i], i > 0 ? o.dim : 1,
                         i < o.depth ? o.dim : options.heads);
    if (o.norm && i < o.depth) norms_.emplace_back(scope["norms"][i], o.dim);
  }
}

Tensor DynamicBias::network(const Tensor& behind) const {
  const Frame frame = enter({});
  // The biases are shared by every sublayer and token, so an adapter's dropout stays off.
  const Pass pass = Pass::inference();
  Tensor x = unsqueeze(cast(behind, scope().options().dtype), -1);
  if (log_distance_) x = sign(x) * log1p(abs(x));
  for (std::size_t i = 0; i + 1 < layers_.size(); ++i) {
    x = layers_[i](x, pass);
    x = silu(norms_.empty() ? x : norms_[i](x));
  }
  return layers_.back()(x, pass);
}

Tensor DynamicBias::operator()(const Tensor& behind) const {
  // There are usually far fewer distances than pairs of tokens.
  const Dim reach = behind.numel() > 0 ? max(abs(behind)).item<Dim>() : 0;
  if (reach >= behind.numel() / 2) return network(behind);
  return index_select(network(arange(-reach, reach + 1, behind.device())), 0, behind + reach);
}

Tensor DynamicBias::by_distance(Dim n) const {
  // The columns go by how far a key is ahead, and a causal query sees none of those that are.
  const Dim ahead = causal_ ? 0 : n;
  const Tensor biases = network(-arange(-n, ahead + 1, scope().options().device));
  return pad(transpose(biases), {{0, n - ahead}});
}

}  // namespace reel::nn::detail
