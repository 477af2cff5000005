#include "models/history.hpp"

#include "layers/checks.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

void History::extend(const Tensor& x, const StackInputs& inputs) {
  batch = x.size(0);
  const Dim stop = length + x.size(1);
  // `fill(start, stop)` gives the default for whichever of the two parts is not defined.
  const auto joined = [&](const Tensor& held, const Tensor& more, const auto& fill) {
    if (!held.defined() && !more.defined()) return Tensor();
    return concat({expand(held.defined() ? held : fill(0, length), {batch, length}),
                   expand(more.defined() ? more : fill(length, stop), {batch, stop - length})},
                  1);
  };
  mask = joined(mask, inputs.mask, [&](Dim first, Dim end) {
    return ones({end - first}, {DType::boolean, x.device()});
  });
  positions = joined(positions, inputs.positions,
                     [&](Dim first, Dim end) { return arange(first, end, x.device()); });
  length = stop;
}

Dim Cache::length() const { return history_ ? history_->length : 0; }

void Cache::reorder(const Tensor& rows, Where where) {
  const Frame frame("Cache::reorder", where);
  require(rows.dtype() == DType::i64 && rows.rank() == 1, "rows must be i64 [batch], not {} {}",
          rows.dtype(), rows.shape());
  if (!history_) return;
  History history = *history_;
  for (KeyValues& key_values : history.key_values) key_values.reorder(rows);
  for (Tensor* kept : {&history.mask, &history.positions, &history.context_mask}) {
    if (kept->defined()) *kept = index_select(*kept, 0, rows);
  }
  history.batch = rows.size(0);
  history_ = std::make_shared<const History>(std::move(history));
}

}  // namespace reel::nn
