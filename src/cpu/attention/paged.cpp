#include <limits>
#include <optional>
#include <vector>

#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/paged.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/softmax_exp.hpp"
#include "cpu/simd/widen.hpp"

// Paged attention. A page's keys lie transposed, so its 16 scores fill a vector's lanes. Each sum
// runs in one order, over the width or over the keys from the sequence's start, and a hidden key
// adds an exact 0. So a query gets the same bits in a prompt as in decoding, and beside any others.
HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

constexpr Dim page = 16;
/// A microkernel's tile is up to 6 rows by so many vectors.
constexpr int tile_vectors = lanes<float> == 16 ? 4 : 2;
/// So many pages stay in the L1 cache while a task's rows go by.
constexpr Dim block_pages = 4;
constexpr Dim most_task_rows = 24;
constexpr float hidden = -std::numeric_limits<float>::infinity();

/// Some rows of one sequence and one key head. A row is one query of one of the heads that share
/// it.
struct PagedTask {
  Dim sequence, first_query, kv_head, first_row, rows;
};

/// Up to four pages of one head, as f32.
using PageBlock = std::array<const float*, block_pages>;

/// Calls body<Rows>(first) for tiles that cover the rows.
template <int Rows = 6>
HWY_INLINE void for_each_row_tile(Dim first, Dim rows, const auto& body) {
  for (; first + Rows <= rows; first += Rows) body.template operator()<Rows>(first);
  if constexpr (Rows > 1) for_each_row_tile<Rows == 6 ? 3 : Rows - 1>(first, rows, body);
}

/// scores [Rows, keys] = q [Rows, width] times the keys from lane `first` of the block on.
template <int Rows, int Vectors>
HWY_NOINLINE void score_keys(const float* q, Dim width, const PageBlock& block, Dim first,
                             float* scores, Dim stride) {
  Floats sums[Rows][Vectors];
  const float* keys[Vectors];
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    const Dim key = first + v * lanes<float>;
    keys[v] = block[key / page] + key % page;
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) sums[r][v] = splat<float>(0);
  }
  for (Dim d = 0; d < width; ++d) {
    Floats column[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) column[v] = load(keys[v] + d * page);
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
      const Floats factor = hn::Set(Tag<float>{}, q[r * width + d]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(factor, column[v], sums[r][v]);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v)
      store(sums[r][v], scores + r * stride + first + v * lanes<float>);
  }
}

/// What the weights of a block's keys from `begin` to `end` add to the outputs.
struct ValueBlock {
  const PageBlock& pages;
  Dim begin, end, width;
  Dim weights_stride, out_stride;
};

template <int Rows, int Vectors, class Place>
HWY_NOINLINE void add_values(const ValueBlock& block, Place at, const float* weights, float* out) {
  Floats sums[Rows][Vectors];
  const Dim stride = block.weights_stride;
  const auto for_each_sum = [&](const auto& body) {
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        body(sums[r][v], out + r * block.out_stride + at.index + v * lanes<float>);
      }
    }
  };
  for_each_sum([](Floats& sum, const float* from) { sum = load(from); });
  for (Dim key = block.begin; key < block.end;) {
    const float* values = block.pages[key / page] + key % page * block.width;
    for (const Dim stop = std::min(block.end, round_up(key + 1, page)); key < stop;
         ++key, values += block.width) {
      Floats row[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) row[v] = at.load(values + v * lanes<float>);
#pragma GCC unroll 6
      for (int r = 0; r < Rows; ++r) {
        const Floats weight = hn::Set(Tag<float>{}, weights[r * stride + key]);
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(weight, row[v], sums[r][v]);
      }
    }
  }
  for_each_sum([](const Floats& sum, float* to) { store(sum, to); });
}

class PagedAttention {
 public:
  PagedAttention(const PagedAttentionCall& call, const PagedTask& task)
      : call_(call),
        task_(task),
        facts_(call.sequences.as<Dim>() + 3 * task.sequence),
        group_(call.q.shape[0] / call.keys.shape[1]),
        key_width_(call.q.shape[2]),
        value_width_(call.values.shape[3]),
        out_stride_(round_up(value_width_, page)),
        begin_(first_seen(0)),
        end_(end_seen(task.rows - 1)),
        origin_(begin_ / page * page),
        stride_(round_up(end_ - origin_, page) + page),
        scores_(take_memory(task.rows * (stride_ + out_stride_ + key_width_) +
                            block_pages * page * std::max(key_width_, value_width_))),
        out_(scores_ + task.rows * stride_),
        widened_(out_ + task.rows * out_stride_),
        queries_(widened_ + block_pages * page * std::max(key_width_, value_width_)) {}

  void run() const {
    for (Dim row = 0; row < task_.rows; ++row) {
      scale_into(queries_ + row * key_width_, row_of(call_.q, row), key_width_, call_.scale);
    }
    for (Dim first = origin_; first < end_; first += block_pages * page) score_block(first);
    std::array<double, most_task_rows> gains;
    for (Dim row = 0; row < task_.rows; ++row) gains[row] = exponentiate(row);
    std::fill_n(out_, task_.rows * out_stride_, 0.0F);
    for (Dim first = origin_; first < end_; first += block_pages * page) add_block(first);
    for (Dim row = 0; row < task_.rows; ++row) {
      scale_into(row_of(call_.out, row), out_ + row * out_stride_, value_width_, gains[row]);
    }
  }

 private:
  /// Short tasks would queue at the allocator.
  float* take_memory(Dim count) {
    if (count <= Dim{1} << 16) return workspace<float>(Workspace::attention, count);
    return memory_.emplace(count).data();
  }

  Dim head_of(Dim row) const { return task_.kv_head * group_ + (task_.first_row + row) % group_; }
  Dim query_of(Dim row) const { return (task_.first_row + row) / group_; }
  Dim position_of(Dim row) const { return facts_[1] - facts_[0] + query_of(row); }
  Dim end_seen(Dim row) const { return call_.causal ? position_of(row) + 1 : facts_[1]; }
  Dim first_seen(Dim row) const {
    return call_.window > 0 ? std::max<Dim>(position_of(row) - call_.window + 1, 0) : 0;
  }
  float* row_of(const View& x, Dim row) const {
    return x.as<float>() + head_of(row) * x.strides[0] +
           (task_.first_query + query_of(row)) * x.strides[1];
  }

  static void scale_into(float* to, const float* from, Dim count, double factor) {
    for_each_vector<float>(0, count,
                           [=](auto at) { at.store(at.load(from) * splat<float>(factor), to); });
  }

  const std::byte* page_at(const View& pool, Dim key) const {
    const Dim index = call_.pages.as<Dim>()[facts_[2] + key / page];
    return pool.data +
           size_of(pool.dtype, index * pool.strides[0] + task_.kv_head * pool.strides[1]);
  }

  PageBlock block_at(const View& pool, Dim first) const {
    PageBlock block{};
    const Dim size = page * pool.shape[3];
    for (Dim i = 0; i < block_pages && first + i * page < end_; ++i) {
      const std::byte* stored = page_at(pool, first + i * page);
      block[i] = reinterpret_cast<const float*>(stored);
      with_widenable_type(pool.dtype, [&]<class T>(T) {
        float* to = widened_ + i * size;
        for (Dim at = 0; at < size; at += lanes<float>) {
          store(load_widened(FullVector<float>{at}, reinterpret_cast<const T*>(stored)), to + at);
        }
        block[i] = to;
      });
    }
    return block;
  }

  /// In decoding, each page comes from memory and is read once. The hardware cannot foresee the
  /// next.
  void prefetch_block(const View& pool, Dim first) const {
    if (facts_[0] * group_ > most_task_rows) return;
    const Dim bytes = size_of(pool.dtype, page * pool.shape[3]);
    for (Dim key = first; key < std::min(end_, first + block_pages * page); key += page) {
      const std::byte* stored = page_at(pool, key);
      for (Dim line = 0; line < bytes; line += 64) __builtin_prefetch(stored + line, 0, 2);
    }
  }

  void score_block(Dim first) const {
    prefetch_block(call_.keys, first);
    const PageBlock block = block_at(call_.keys, first);
    const Dim keys = std::min(block_pages * page, round_up(end_ - first, lanes<float>));
    for_each_row_tile(0, task_.rows, [&]<int Rows>(Dim row) {
      const float* q = queries_ + row * key_width_;
      float* scores = scores_ + row * stride_ + (first - origin_);
      Dim key = 0;
      for (; key + tile_vectors * lanes<float> <= keys; key += tile_vectors * lanes<float>) {
        score_keys<Rows, tile_vectors>(q, key_width_, block, key, scores, stride_);
      }
      for (; key < keys; key += lanes<float>) {
        score_keys<Rows, 1>(q, key_width_, block, key, scores, stride_);
      }
    });
  }

  /// Turns a row's scores into weights, and returns what its output is to be multiplied by.
  double exponentiate(Dim row) const {
    float* scores = scores_ + row * stride_;
    const Dim begin = first_seen(row) - origin_;
    const Dim end = end_seen(row) - origin_;
    if (const double cap = call_.soft_cap; cap > 0) {
      for_each_vector<float>(begin, end, [=](auto at) {
        at.store(tanh(at.load(scores) / splat<float>(cap)) * splat<float>(cap), scores);
      });
    }
    if (const View& table = call_.distance_bias; table.present) {
      const Dim reach = table.shape[1] / 2;
      const float* level = table.as<float>() + head_of(row) * table.strides[0] + reach;
      for (Dim i = begin; i < end; ++i) {
        scores[i] += level[std::clamp(origin_ + i - position_of(row), -reach, reach)];
      }
    }
    const Dim vectors = ceil_div(end_ - origin_, lanes<float>);
    std::fill(scores, scores + begin, hidden);
    std::fill(scores + end, scores + vectors * lanes<float>, hidden);
    Floats largest = splat<float>(hidden);
    for (Dim i = 0; i < vectors; ++i) largest = hn::Max(largest, load(scores + i * lanes<float>));
    largest = hn::MaxOfLanes(Tag<float>{}, largest);
    const Floats shift = hn::IfThenZeroElse(largest == splat<float>(hidden), largest);
    Floats sum = splat<float>(0);
    for_each_exp<float>(
        vectors, [=](Dim i) { return load(scores + i * lanes<float>) - shift; },
        [&](Dim i, Floats weight) {
          store(weight, scores + i * lanes<float>);
          sum += weight;
        });
    const double total = hn::GetLane(hn::SumOfLanes(Tag<float>{}, sum));
    // A query that sees no key gives zeros.
    return total == 0 ? 0 : 1 / total;
  }

  void add_block(Dim first) const {
    prefetch_block(call_.values, first);
    const PageBlock pages = block_at(call_.values, first);
    const ValueBlock block{pages,
                           std::max<Dim>(begin_ - first, 0),
                           std::min(end_ - first, block_pages * page),
                           value_width_,
                           stride_,
                           out_stride_};
    for_each_row_tile(0, task_.rows, [&]<int Rows>(Dim row) {
      const float* weights = scores_ + row * stride_ + (first - origin_);
      float* out = out_ + row * out_stride_;
      Dim column = 0;
      for (; column + tile_vectors * lanes<float> <= value_width_;
           column += tile_vectors * lanes<float>) {
        add_values<Rows, tile_vectors>(block, FullVector<float>{column}, weights, out);
      }
      for_each_vector<float>(column, value_width_,
                             [&](auto at) { add_values<Rows, 1>(block, at, weights, out); });
    });
  }

  const PagedAttentionCall& call_;
  const PagedTask& task_;
  /// The sequence's queries, its length and the start of its pages' list.
  const Dim* facts_;
  Dim group_, key_width_, value_width_, out_stride_;
  /// Some row sees each key from `begin_` to `end_`. Column 0 of the scores is the key `origin_`.
  Dim begin_, end_, origin_, stride_;
  std::optional<Scratch<float>> memory_;
  float *scores_, *out_, *widened_, *queries_;
};

void paged_attention(const PagedAttentionCall& call) {
  const Dim kv_heads = call.keys.shape[1];
  const Dim group = call.q.shape[0] / kv_heads;
  std::vector<PagedTask> tasks;
  Dim work = 0;
  for (Dim sequence = 0, first = 0; sequence < call.sequences.shape[0]; ++sequence) {
    const Dim* facts = call.sequences.as<Dim>() + 3 * sequence;
    for (Dim head = 0; head < kv_heads; ++head) {
      for (Dim row = 0; row < facts[0] * group; row += most_task_rows) {
        tasks.push_back(
            {sequence, first, head, row, std::min(most_task_rows, facts[0] * group - row)});
        work += (facts[1] + page) * call.q.shape[2] * (tasks.back().rows + 3);
      }
    }
    first += facts[0];
  }
  constexpr Dim least_work = Dim{1} << 14;
  const Dim count = std::ssize(tasks);
  parallel_each(count, ceil_div(count * least_work, work + 1) + (count == 0 ? 1 : 0),
                [&](Dim task) {
                  const FlushSubnormals flush;
                  PagedAttention(call, tasks[task]).run();
                });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(paged_attention);

bool suits_paged_attention(const PagedAttentionCall& call) {
  const auto is_readable = [](const View& pool) {
    return pool.dtype == DType::f32 || is_widenable(pool.dtype);
  };
  return call.q.dtype == DType::f32 && is_readable(call.keys) && is_readable(call.values) &&
         call.keys.strides.from(2) == Shape{1, call.keys.shape[2]} &&
         call.values.strides.from(2) == Shape{call.values.shape[3], 1};
}

void paged_attention(const PagedAttentionCall& call) {
  HWY_DYNAMIC_DISPATCH(paged_attention)(call);
}

}  // namespace reel::detail::host
#endif
