#include "models/history.hpp"

#include <numeric>

#include "layers/checks.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

bool counts_to(const std::vector<Dim>& rows, Dim count) {
  for (Dim i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] != i) return false;
  }
  return std::ssize(rows) == count;
}

/// Keeps one row of the context for each run of `rows` that read the same one. Beams that only
/// change places within their sentences then copy none of it.
void reorder_context(History& history, const std::vector<Dim>& rows, Device device) {
  const auto context_of = [&](Dim i) { return rows[i] / history.rows_per_context; };
  Dim run = std::max<Dim>(std::ssize(rows), 1);
  for (Dim i = 1; i < std::ssize(rows); ++i) {
    if (context_of(i) != context_of(i - 1)) run = std::gcd(run, i);
  }
  std::vector<Dim> kept;
  for (Dim i = 0; i < std::ssize(rows); i += run) kept.push_back(context_of(i));

  if (!counts_to(kept, history.batch / history.rows_per_context)) {
    const Tensor places = to_device(from_values(kept), device);
    for (std::size_t i = 0; i < history.key_values.size(); ++i) {
      if (history.holds_context[i]) history.key_values[i].reorder(places);
    }
    if (Tensor& mask = history.context_mask; mask.defined()) mask = index_select(mask, 0, places);
  }
  history.rows_per_context = run;
}

}  // namespace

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
  positions = joined(positions, inputs.positions, [&](Dim first, Dim end) {
    return arange(first - remembered, end - remembered, x.device());
  });
  length = stop;
}

Dim Cache::length() const { return history_ ? history_->length - history_->remembered : 0; }

void Cache::reorder(const Tensor& rows, Where where) {
  const Frame frame("Cache::reorder", where);
  require(rows.dtype() == DType::i64 && rows.rank() == 1, "rows must be i64 [batch], not {} {}",
          rows.dtype(), rows.shape());
  if (!history_) return;
  History history = *history_;
  const std::vector<Dim> list = rows.to_vector<Dim>();
  for (const Dim row : list) {
    require(row >= 0 && row < history.batch, "the cache has {} rows, and so no row {}",
            history.batch, row);
  }
  if (counts_to(list, history.batch)) return;
  reorder_context(history, list, rows.device());
  for (std::size_t i = 0; i < history.key_values.size(); ++i) {
    if (!history.holds_context[i]) history.key_values[i].reorder(rows);
  }
  for (Tensor* kept : {&history.mask, &history.positions}) {
    if (kept->defined()) *kept = index_select(*kept, 0, rows);
  }
  for (Tensor& kept : history.shifted) {
    if (kept.defined()) kept = index_select(kept, 0, rows);
  }
  history.batch = rows.size(0);
  history_ = std::make_shared<const History>(std::move(history));
}

}  // namespace reel::nn
