// Flash attention's forward and backward passes share these steps on a tile. Highway includes this
// once for each target.
#if defined(REEL_CPU_ATTENTION_QUERY_BLOCK_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_ATTENTION_QUERY_BLOCK_HPP
#undef REEL_CPU_ATTENTION_QUERY_BLOCK_HPP
#else
#define REEL_CPU_ATTENTION_QUERY_BLOCK_HPP
#endif

#include <limits>

#include "core/philox.hpp"
#include "cpu/attention/plan.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/simd/math.hpp"
#include "cpu/simd/transpose.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// A TileArena hands out buffers from the thread's workspace. Each has one column for each query of
/// a block.
template <class T>
class TileArena {
 public:
  explicit TileArena(Dim rows)
      : next_(workspace<T>(Workspace::attention, rows * attention_block)) {}

  Matrix<T> take(Dim rows) {
    const Matrix<T> buffer{next_, attention_block};
    next_ += rows * attention_block;
    return buffer;
  }

 private:
  T* next_;
};

/// This buffer is the right factor of a product for each block of keys.
template <class T>
struct RightFactor {
  Matrix<T> buffer;
  Dim depth = 0;
  Dim columns = 0;
  bool is_prepacked = false;

  /// The buffer must be filled first. Nothing but `product` may read it afterwards.
  void prepack([[maybe_unused]] const GemmEngine& engine) {
    if constexpr (std::is_same_v<T, float>) {
      is_prepacked =
          engine.prepack != nullptr && engine.prepack(buffer, attention_block, columns, depth);
    }
  }

  Gemm<T> product(Range keys, Matrix<T> left, Matrix<T> out, Matrix<T> addend = {}) const {
    return {keys.size(), columns, depth, left, buffer, out, addend, {}, is_prepacked};
  }
};

/// A QueryBlock is one head's block of queries.
template <class T>
struct QueryBlock {
  static constexpr T masked = -std::numeric_limits<T>::infinity();

  QueryBlock(const AttentionPlan& plan, Head head, Dim index)
      : plan(plan),
        head(head),
        queries(AttentionPlan::block(index, plan.queries)),
        columns(round_up(queries.size(), lanes<T>)) {}

  /// Returns this block's rows of x [batch, heads, queries, ...].
  Matrix<T> rows_of(const View& x) const { return matrix_of<T>(x, head).from(queries.begin, 0); }
  /// Returns the given rows of x [batch, kv_heads, keys, ...].
  Matrix<T> rows_of(const View& x, Range keys) const {
    return matrix_of<T>(x, plan.kv_head_of(head)).from(keys.begin, 0);
  }

  Prefetcher prefetcher(const View& x, Range keys) const {
    return keys.size() > 0 ? rows_of(x, keys).prefetcher(keys.size(), x.shape[3]) : Prefetcher();
  }

  /// The prefetcher covers the rows of x for the block of queries `ahead` blocks on, or for the
  /// next head's first.
  Prefetcher next_queries(const View& x, Dim ahead) const {
    const Dim blocks = ceil_div(plan.queries, attention_block);
    const Dim index = queries.begin / attention_block + ahead;
    const bool same_head = index >= 0 && index < blocks;
    if (!same_head && head.head + 1 == plan.heads) return {};
    const Range next = AttentionPlan::block((index + blocks) % blocks, plan.queries);
    const Matrix<T> rows = matrix_of<T>(x, {head.item, head.head + (same_head ? 0 : 1)});
    return rows.from(next.begin, 0).prefetcher(next.size(), x.shape[3]);
  }

  /// Returns the part of a block of keys that these queries may see, which may be empty.
  Range visible_keys(Dim key_block) const {
    const Range all = AttentionPlan::block(key_block, plan.keys);
    const Range seen = plan.keys_seen_by(queries);
    return {std::max(all.begin, seen.begin), std::min(all.end, seen.end)};
  }

  /// Sets buffer [width, queries] to `factor` times the transposed rows of x, with zeros after the
  /// last query.
  void pack(const View& x, double factor, const Matrix<T>& buffer) const {
    const Dim width = x.shape[3];
    if (columns != queries.size()) std::fill_n(buffer.data, width * attention_block, 0);
    const Matrix<T> rows = rows_of(x);
    transpose(rows.data, rows.row_stride, queries.size(), width, buffer.data, attention_block);
    if (factor == 1) return;
    for (Dim j = 0; j < columns; j += lanes<T>) scale_lanes(buffer, width, j, splat<T>(factor));
  }

  /// Multiplies one vector's columns in each row of a buffer.
  static void scale_lanes(Matrix<T> buffer, Dim rows, Dim column, Vec<T> factor) {
    T* at = buffer.data + column;
    for (Dim i = 0; i < rows; ++i, at += attention_block) store(load(at) * factor, at);
  }

  void multiply(const Gemm<T>& product, const Prefetcher& afterwards) const {
    if (product.rows == 0 || product.columns == 0) return;
    if (product.depth > 0) return host::multiply(plan.engine, product, afterwards);
    // Only a width of 0 leads here, and those products have no addend.
    for (Dim i = 0; i < product.rows; ++i) std::fill_n(product.out.at(i, 0), product.columns, 0);
  }

  /// The tile gets the scores with their bias, and `masked` where a query may not see a key.
  void score(const RightFactor<T>& packed_queries, Range keys, const Matrix<T>& tile) const {
    const AttentionCall& call = plan.call;
    multiply(packed_queries.product(keys, rows_of(call.k, keys), tile), prefetcher(call.v, keys));
    if (call.bias.present) add_bias(keys, tile);
    if (call.allow.present) apply_mask(keys, tile);
    const Range all_see{plan.queries_seeing(keys.end - 1).begin,
                        plan.queries_seeing(keys.begin).end};
    if (all_see.begin > queries.begin || all_see.end < queries.end) mask_by_distance(keys, tile);
  }

  /// The tile gets the factor by which dropout multiplies each weight. The draw is `dropout`'s,
  /// over all the scores.
  void draw_dropout_mask(Range keys, const Matrix<T>& tile) const {
    const std::uint64_t threshold = bernoulli_threshold(1 - plan.call.dropout);
    const auto gain = static_cast<T>(dropout_gain(plan.call.dropout));
    const Dim first_row = (head.item * plan.heads + head.head) * plan.queries + queries.begin;
    std::array<std::uint32_t, attention_block> words;
    std::array<T, lanes<T> * attention_block> dropout_mask;
    const Dim count = keys.size();
    for (Dim j = 0; j < columns; j += lanes<T>) {
      for (Dim lane = 0; lane < lanes<T>; ++lane) {
        host::random_words(plan.call.key, (first_row + j + lane) * plan.keys + keys.begin, count,
                           words.data());
        T* row = dropout_mask.data() + lane * attention_block;
        for (Dim i = 0; i < count; ++i) row[i] = static_cast<T>(words[i] < threshold) * gain;
      }
      transpose(dropout_mask.data(), attention_block, lanes<T>, count, tile.at(0, j),
                attention_block);
    }
  }

  const AttentionPlan& plan;
  Head head;
  Range queries;
  /// The number of queries is rounded up to whole vectors.
  Dim columns;

 private:
  void add_bias(Range keys, const Matrix<T>& tile) const {
    const Matrix<T> bias = rows_of(plan.call.bias).from(0, keys.begin);
    for (Dim i = 0; i < keys.size(); ++i) {
      for (Dim j = 0; j < queries.size(); ++j) tile.data[i * attention_block + j] += *bias.at(j, i);
    }
  }

  void apply_mask(Range keys, const Matrix<T>& tile) const {
    const Matrix<bool> allow =
        matrix_of<bool>(plan.call.allow, head).from(queries.begin, keys.begin);
    for (Dim i = 0; i < keys.size(); ++i) {
      T* row = tile.at(i, 0);
      if (allow.row_stride == 0) {
        if (!*allow.at(0, i)) std::fill_n(row, columns, masked);
        continue;
      }
      for (Dim j = 0; j < queries.size(); ++j) {
        if (!*allow.at(j, i)) row[j] = masked;
      }
    }
  }

  void mask_by_distance(Range keys, const Matrix<T>& tile) const {
    for (Dim key = keys.begin; key < keys.end; ++key) {
      const Range seeing = plan.queries_seeing(key);
      const auto column = [&](Dim query) {
        return splat<T>(static_cast<double>(std::clamp<Dim>(query - queries.begin, 0, columns)));
      };
      const Vec<T> begin = column(seeing.begin);
      const Vec<T> end = column(seeing.end);
      Vec<T> place = hn::Iota(Tag<T>{}, 0);
      T* row = tile.at(key - keys.begin, 0);
      for (Dim j = 0; j < columns; j += lanes<T>, place += splat<T>(lanes<T>)) {
        const auto sees = hn::AndNot(place < begin, place < end);
        store(hn::IfThenElse(sees, load(row + j), splat<T>(masked)), row + j);
      }
    }
  }
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
