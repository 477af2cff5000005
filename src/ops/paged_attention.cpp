#include "reel/ops/paged_attention.hpp"

#include <cmath>

#include "ops/support.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/attention.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel {

using namespace detail;

struct detail::PagedOps {
  /// Returns the table's lists, once they are known to suit the pool and x [heads, tokens, width].
  static const PageTable::Lists& lists_for(const PageTable& table, const Tensor& pool,
                                           const Tensor& x) {
    const PageTable::Lists& lists = table.lists_;
    require_floating(x);
    require(x.rank() == 3 && x.size(1) == lists.tokens, "the input {} must be [heads, {}, width]",
            x.shape(), lists.tokens);
    require(pool.rank() == 4 && pool.size(2) == page_length && pool.size(0) > lists.last_page &&
                pool.size(1) > 0 && !is_quantized(pool.dtype()) &&
                compute_dtype(pool.dtype()) == x.dtype(),
            "a pool for {} must be floating [at least {}, kv_heads, {}, width], not {} {}",
            x.dtype(), lists.last_page + 1, page_length, pool.dtype(), pool.shape());
    require_same_device(pool, x, "the pool");
    require_same_device(lists.pages, x, "the page table");
    return lists;
  }
};

namespace {

/// A sequence's tokens from `first` on, as [kv_heads, tokens, width].
Tensor read_pages(const Tensor& pool, const PagedSequence& sequence, Dim first) {
  const std::vector<Dim> seen(sequence.pages.begin() + first / page_length, sequence.pages.end());
  const Tensor pages =
      index_select(pool, 0, to_device(from_values(seen, {std::ssize(seen)}), pool.device()));
  const Tensor tokens = flatten(transpose(widened(pages), 0, 1), 1, 2);
  return slice(tokens, 1, first % page_length, sequence.length - first / page_length * page_length);
}

Tensor compose_paged(const Tensor& q, const Tensor& keys, const Tensor& values,
                     const PageTable& table, const PagedAttentionOptions& options) {
  Dim longest = 0;
  for (const PagedSequence& sequence : table.sequences())
    longest = std::max(longest, sequence.length);
  const bool has_scores = options.bias.defined() || options.scores != nullptr;
  std::vector<Tensor> outputs{zeros({q.size(0), 0, values.size(3)}, q.options())};
  std::vector<Tensor> all_scores{zeros({q.size(0), 0, longest}, q.options())};
  Dim start = 0;
  for (const PagedSequence& sequence : table.sequences()) {
    const auto own = [&](const Tensor& x) { return slice(x, 1, start, start + sequence.count); };
    const Dim passed = sequence.length - sequence.count - options.window + 1;
    const Dim first =
        options.window > 0 && !has_scores ? std::clamp<Dim>(passed, 0, sequence.length) : 0;
    const AttentionOptions settings{
        .bias = options.bias.defined() ? slice(own(options.bias), 2, 0, sequence.length) : Tensor(),
        .causal = options.causal,
        .window = options.window,
        .scale = options.scale,
        .soft_cap = options.soft_cap,
        .distance_bias = options.distance_bias};
    const Tensor k = read_pages(keys, sequence, first);
    const Tensor v = read_pages(values, sequence, first);
    if (options.scores == nullptr) {
      outputs.push_back(attention(own(q), k, v, settings));
    } else {
      const Tensor scores = attention_scores(own(q), k, settings);
      outputs.push_back(attention_output(attention_weights(scores, settings), v));
      all_scores.push_back(pad(scores, {{0, longest - sequence.length}}));
    }
    start += sequence.count;
  }
  if (options.scores != nullptr) *options.scores = concat(all_scores, 1);
  return concat(outputs, 1);
}

}  // namespace

PageTable::PageTable(std::vector<PagedSequence> sequences, Device device, Where where)
    : sequences_(std::move(sequences)) {
  const Frame frame("PageTable", where);
  std::vector<Dim> facts, pages, slots;
  for (const auto& [count, length, own] : sequences_) {
    require(count >= 0 && count < Dim{1} << 32 && length >= 0 &&
                std::ssize(own) == ceil_div(length, page_length),
            "a sequence of {} tokens, {} of them in this call, cannot have {} pages", length, count,
            own.size());
    facts.insert(facts.end(), {count, length, std::ssize(pages)});
    for (const Dim page : own) {
      require(page >= 0 && page < Dim{1} << 32, "there is no page {}", page);
      lists_.last_page = std::max(lists_.last_page, page);
      pages.push_back(page);
    }
    lists_.tokens += count;
    lists_.holds_tokens = lists_.holds_tokens && count <= length;
    for (Dim at = length - count; lists_.holds_tokens && at < length; ++at) {
      slots.push_back(own[at / page_length] * page_length + at % page_length);
    }
  }
  lists_.sequences = to_device(from_values(facts, {std::ssize(sequences_), 3}), device);
  lists_.pages = to_device(from_values(pages, {std::ssize(pages)}), device);
  lists_.slots = to_device(from_values(slots, {std::ssize(slots)}), device);
}

void write_pages(const Tensor& pool, const Tensor& x, const PageTable& table, Where where) {
  const Frame frame("write_pages", where);
  const auto& lists = PagedOps::lists_for(table, pool, x);
  require(x.size(0) == pool.size(1) && x.size(2) == pool.size(3) && lists.holds_tokens,
          "the input {} does not fit the pool {}, or its sequences", x.shape(), pool.shape());
  require(!repeats_elements(pool.shape(), pool.strides()) && !is_tracked(pool),
          "the pool is expanded, or is on the tape");
  const Tensor rows = as_rows(detach(x), x.shape());
  if (fused(x) != nullptr && fused(x)->write_pages(view(rows), view(lists.slots), view(pool))) {
    return mark_written(pool);
  }
  Dim done = 0;
  for (const auto& [count, length, pages] : table.sequences()) {
    for (Dim at = length - count, run = 0; at < length; at += run, done += run) {
      const Dim place = at % page_length;
      run = std::min(page_length - place, length - at);
      assign(slice(select(pool, 0, pages[at / page_length]), 1, place, place + run),
             cast(slice(rows, 1, done, done + run), pool.dtype()));
    }
  }
}

Tensor paged_attention(const Tensor& q, const Tensor& keys, const Tensor& values,
                       const PageTable& table, const PagedAttentionOptions& options, Where where) {
  const Frame frame("paged_attention", where);
  const auto& lists = PagedOps::lists_for(table, keys, q);
  PagedOps::lists_for(table, values, q);
  require(
      q.size(0) % keys.size(1) == 0 && values.size(1) == keys.size(1) && q.size(2) == keys.size(3),
      "q {} does not fit the keys {} and the values {}", q.shape(), keys.shape(), values.shape());
  require(options.window >= 0 && options.soft_cap >= 0,
          "the window and soft_cap must be at least 0");
  const Tensor& by_distance = options.distance_bias;
  const bool is_plain = !options.bias.defined() && options.scores == nullptr && !is_tracked(q) &&
                        !is_tracked(keys) && !is_tracked(values) && !is_tracked(by_distance) &&
                        (options.causal ? lists.holds_tokens : options.window == 0);
  const bool bias_fits =
      !by_distance.defined() || (by_distance.rank() == 2 && by_distance.size(0) == q.size(0) &&
                                 by_distance.size(1) % 2 == 1 && by_distance.dtype() == q.dtype() &&
                                 by_distance.device() == q.device());
  if (FusedKernels* kernels = fused(q); kernels != nullptr && is_plain && bias_fits) {
    const Tensor queries = as_rows(q, q.shape());
    const Tensor table_by_distance = untracked_contiguous(by_distance);
    // In the queries' order, so that merging the heads again copies nothing.
    Tensor y = allocate_in_order_of(queries, with_size(q.shape(), 2, values.size(3)));
    const double scale = options.scale.value_or(1 / std::sqrt(std::max<Dim>(q.size(2), 1)));
    if (kernels->paged_attention({view(queries), view(keys), view(values), view(lists.sequences),
                                  view(lists.pages), view(table_by_distance), view(y), scale,
                                  options.soft_cap, options.causal, options.window})) {
      return record_constant(frame, std::move(y), {q});
    }
  }
  return compose_paged(q, keys, values, table, options);
}

}  // namespace reel
