// What attention's forward and backward kernels both do to a tile. Included once for each target.
#if defined(REEL_CPU_ATTENTION_TILE_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_ATTENTION_TILE_HPP
#undef REEL_CPU_ATTENTION_TILE_HPP
#else
#define REEL_CPU_ATTENTION_TILE_HPP
#endif

#include <limits>

#include "core/philox.hpp"
#include "cpu/allocator.hpp"
#include "cpu/attention_plan.hpp"
#include "cpu/kernels.hpp"
#include "cpu/simd_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// Hands out parts of the thread's workspace. Each has one column for each query of a block.
template <class T>
class Sheets {
 public:
  explicit Sheets(Dim rows) : next_(workspace<T>(Workspace::attention, rows * attention_block)) {}

  Matrix<T> take(Dim rows) {
    const Matrix<T> sheet{next_, attention_block};
    next_ += rows * attention_block;
    return sheet;
  }

 private:
  T* next_;
};

/// A sheet that is the right factor of a product for each block of keys.
template <class T>
struct Factor {
  Matrix<T> sheet;
  Dim depth = 0;
  Dim columns = 0;
  bool is_paired = false;

  /// Once the sheet is filled. Nothing but `product` may read it afterwards.
  void seal(Engine engine) {
    is_paired = pair_ahead(engine, sheet, attention_block, columns, depth);
  }

  Product<T> product(Range keys, Matrix<T> left, Matrix<T> out, Matrix<T> addend = {}) const {
    return {keys.size(), columns, depth, left, sheet, out, addend, {}, is_paired};
  }
};

/// One head's block of queries.
template <class T>
struct QueryBlock {
  static constexpr T hidden = -std::numeric_limits<T>::infinity();

  QueryBlock(const AttentionPlan& plan, Head head, Dim index)
      : plan(plan),
        head(head),
        queries(AttentionPlan::block(index, plan.queries)),
        columns(round_up(queries.size(), lanes<T>)) {}

  /// This block's rows of x [batch, heads, queries, ...].
  Matrix<T> rows_of(const View& x) const { return matrix_of<T>(x, head).from(queries.begin, 0); }
  /// The given rows of x [batch, kv_heads, keys, ...].
  Matrix<T> rows_of(const View& x, Range keys) const {
    return matrix_of<T>(x, plan.shared(head)).from(keys.begin, 0);
  }

  Lookahead lookahead(const View& x, Range keys) const {
    return keys.size() > 0 ? rows_of(x, keys).lookahead(keys.size(), x.shape[3]) : Lookahead();
  }

  /// The rows of x for the block of queries `ahead` blocks on, or for the next head's first.
  Lookahead next_queries(const View& x, Dim ahead) const {
    const Dim blocks = ceil_div(plan.queries, attention_block);
    const Dim index = queries.begin / attention_block + ahead;
    const bool same_head = index >= 0 && index < blocks;
    if (!same_head && head.head + 1 == plan.heads) return {};
    const Range next = AttentionPlan::block((index + blocks) % blocks, plan.queries);
    const Matrix<T> rows = matrix_of<T>(x, {head.item, head.head + (same_head ? 0 : 1)});
    return rows.from(next.begin, 0).lookahead(next.size(), x.shape[3]);
  }

  /// The part of a block of keys that these queries may see, which may be empty.
  Range seen_part(Dim key_block) const {
    const Range all = AttentionPlan::block(key_block, plan.keys);
    const Range seen = plan.keys_seen_by(queries);
    return {std::max(all.begin, seen.begin), std::min(all.end, seen.end)};
  }

  /// sheet [width, queries] = factor * the transposed rows of x, with zeros after the last query.
  void pack(const View& x, double factor, const Matrix<T>& sheet) const {
    const Dim width = x.shape[3];
    if (columns != queries.size()) std::fill_n(sheet.data, width * attention_block, 0);
    const Matrix<T> rows = rows_of(x);
    transpose(rows.data, rows.row_stride, queries.size(), width, sheet.data, attention_block);
    if (factor == 1) return;
    for (Dim j = 0; j < columns; j += lanes<T>) scale_lanes(sheet, width, j, splat<T>(factor));
  }

  /// Multiplies one vector's columns in each row of a sheet.
  static void scale_lanes(Matrix<T> sheet, Dim rows, Dim column, Vec<T> factor) {
    T* at = sheet.data + column;
    for (Dim i = 0; i < rows; ++i, at += attention_block) store(load(at) * factor, at);
  }

  void multiply(const Product<T>& product, const Lookahead& afterwards) const {
    if (product.rows == 0 || product.columns == 0) return;
    if (product.depth > 0) return host::multiply(plan.engine, product, afterwards);
    // Only a width of 0 leads here, and those products have no addend.
    for (Dim i = 0; i < product.rows; ++i) std::fill_n(product.out.at(i, 0), product.columns, 0);
  }

  /// The scores with their bias, and `hidden` where a query may not see a key.
  void score(const Factor<T>& packed_queries, Range keys, const Matrix<T>& tile) const {
    const AttentionCall& call = plan.call;
    multiply(packed_queries.product(keys, rows_of(call.k, keys), tile), lookahead(call.v, keys));
    if (call.bias.present) add_bias(keys, tile);
    if (call.allow.present) apply_mask(keys, tile);
    const Range all_see{plan.queries_seeing(keys.end - 1).begin,
                        plan.queries_seeing(keys.begin).end};
    if (all_see.begin > queries.begin || all_see.end < queries.end) hide_by_distance(keys, tile);
  }

  /// What dropout multiplies each weight by. The draw is `dropout`'s, over all the scores.
  void draw_gains(Range keys, const Matrix<T>& tile) const {
    const std::uint64_t threshold = bernoulli_threshold(1 - plan.call.dropout);
    const auto gain = static_cast<T>(dropout_gain(plan.call.dropout));
    const Dim first_row = (head.item * plan.heads + head.head) * plan.queries + queries.begin;
    std::array<std::uint32_t, attention_block> words;
    std::array<T, lanes<T> * attention_block> gains;
    const Dim count = keys.size();
    for (Dim j = 0; j < columns; j += lanes<T>) {
      for (Dim lane = 0; lane < lanes<T>; ++lane) {
        host::random_words(plan.call.key, (first_row + j + lane) * plan.keys + keys.begin, count,
                           words.data());
        T* row = gains.data() + lane * attention_block;
        for (Dim i = 0; i < count; ++i) row[i] = static_cast<T>(words[i] < threshold) * gain;
      }
      transpose(gains.data(), attention_block, lanes<T>, count, tile.at(0, j), attention_block);
    }
  }

  const AttentionPlan& plan;
  Head head;
  Range queries;
  /// The queries, rounded up to whole vectors.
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
        if (!*allow.at(0, i)) std::fill_n(row, columns, hidden);
        continue;
      }
      for (Dim j = 0; j < queries.size(); ++j) {
        if (!*allow.at(j, i)) row[j] = hidden;
      }
    }
  }

  void hide_by_distance(Range keys, const Matrix<T>& tile) const {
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
        store(hn::IfThenElse(sees, load(row + j), splat<T>(hidden)), row + j);
      }
    }
  }
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
