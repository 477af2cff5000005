#include "models/position_bias.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/math.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

double ratio(Dim a, Dim b) { return static_cast<double>(a) / static_cast<double>(b); }

/// ALiBi's slopes are a geometric series for a power of two of heads. The rest lie in between.
double alibi_slope(Dim head, Dim heads) {
  const auto power = static_cast<Dim>(std::bit_floor(static_cast<std::uint64_t>(heads)));
  return std::exp2(head < power ? -8 * ratio(head + 1, power)
                                : -4 * ratio(2 * (head - power) + 1, power));
}

/// Near keys have a bucket each and far ones share, on a log scale. An encoder gives half of the
/// buckets to the keys ahead.
Dim relative_bucket(Dim behind, const StackOptions& o, bool causal) {
  const Dim buckets = causal ? o.relative_buckets : o.relative_buckets / 2;
  const Dim first = behind < 0 && !causal ? buckets : 0;
  const Dim distance = causal ? std::max<Dim>(behind, 0) : std::abs(behind);
  const Dim exact = buckets / 2;
  if (distance < exact) return first + distance;
  const double share =
      std::log(ratio(distance, exact)) / std::log(ratio(o.relative_max_distance, exact));
  const auto shared = static_cast<Dim>(share * static_cast<double>(buckets - exact));
  return first + std::min(buckets - 1, exact + shared);
}

}  // namespace

PositionBias::PositionBias(const Scope& scope, const StackOptions& options, bool causal) {
  const auto [dtype, device] = scope.options();
  if (options.positions == Positions::dynamic) {
    network_.emplace(scope["dynamic_bias"], options, causal);
    return;
  }
  if (options.positions == Positions::alibi) {
    const Dim chosen = options.position_variants.alibi_heads;
    const Dim sloped = chosen > 0 ? chosen : options.heads;
    std::vector<double> slopes;
    slopes.reserve(options.heads);
    for (Dim head = 0; head < options.heads; ++head) {
      slopes.push_back(head < sloped ? -alibi_slope(head, sloped) : 0);
    }
    slopes_ = to_device(cast(from_values(slopes, {-1, 1, 1}), dtype), device);
    return;
  }
  std::vector<Dim> buckets;
  const Dim reach = options.relative_max_distance;
  for (Dim behind = -reach; behind <= reach; ++behind) {
    buckets.push_back(relative_bucket(behind, options, causal));
  }
  buckets_ = to_device(from_values(buckets), device);
  table_.emplace(scope["relative_bias"], options.relative_buckets, options.heads);
}

Tensor PositionBias::operator()(const Tensor& queries, const Tensor& keys) const {
  const Tensor behind = unsqueeze(queries, -1) - unsqueeze(keys, -2);
  if (slopes_.defined()) return slopes_ * unsqueeze(cast(abs(behind), slopes_.dtype()), -3);
  const Dim reach = table_ ? buckets_.size(0) / 2 : 0;
  const Tensor bias =
      table_ ? (*table_)(index_select(buckets_, 0, clamp(behind, -reach, reach) + reach))
             : (*network_)(behind);
  // Every layer reads it, so it is worth laying out by head.
  return contiguous(transpose(transpose(bias, -1, -2), -2, -3));
}

Tensor PositionBias::by_distance(Dim n) const {
  if (network_) return network_->by_distance(n);
  // The buckets go by how far a key is behind, and the columns by how far it is ahead.
  if (table_) return contiguous(transpose((*table_)(flip(buckets_, {0}))));
  const Tensor distances = abs(arange(-n, n + 1, slopes_.device()));
  return squeeze(slopes_, -1) * cast(distances, slopes_.dtype());
}

}  // namespace reel::nn::detail
