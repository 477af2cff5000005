#include "reel/train/split.hpp"

#include <algorithm>
#include <cmath>

#include "core/require.hpp"
#include "reel/ops/random.hpp"
#include "reel/ops/views.hpp"

namespace reel::train {

using detail::require;

namespace {

Dim count_held_out(Dim count, double share) {
  require(share > 0 && share < 1, "the share must be between 0 and 1, not {}", share);
  require(count >= 2, "it takes two items to hold one out, but there are {}", count);
  return std::clamp<Dim>(std::llround(share * static_cast<double>(count)), 1, count - 1);
}

}  // namespace

Split<std::vector<Dim>> hold_out(Key key, Dim count, double share, Where where) {
  const Frame frame("hold_out", where);
  const Dim held = count_held_out(count, share);
  const std::vector<Dim> ranks = permutation(key, count).to_vector<Dim>();
  Split<std::vector<Dim>> parts;
  for (Dim i = 0; i < count; ++i)
    (ranks[i] < held ? parts.validation : parts.training).push_back(i);
  return parts;
}

Split<Table> hold_out(Key key, const Table& table, double share, Where where) {
  const Frame frame("hold_out", where);
  const Split<std::vector<Dim>> rows = hold_out(key, table.size(), share);
  return {table.select(rows.training), table.select(rows.validation)};
}

Split<Tensor> hold_out_end(const Tensor& data, double share, Where where) {
  const Frame frame("hold_out_end", where);
  const Dim count = data.size(0);
  const Dim cut = count - count_held_out(count, share);
  return {slice(data, 0, 0, cut), slice(data, 0, cut, count)};
}

}  // namespace reel::train
