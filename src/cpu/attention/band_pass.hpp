// Flash attention's forward and backward passes share these steps. Highway includes this once for
// each target.
#if defined(REEL_CPU_ATTENTION_BAND_PASS_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef REEL_CPU_ATTENTION_BAND_PASS_HPP
#undef REEL_CPU_ATTENTION_BAND_PASS_HPP
#else
#define REEL_CPU_ATTENTION_BAND_PASS_HPP
#endif

#include <limits>

#include "core/philox.hpp"
#include "cpu/attention/bands.hpp"
#include "cpu/attention/buffers.hpp"
#include "cpu/attention/tile_products.hpp"
#include "cpu/kernels.hpp"
#include "cpu/simd/softmax_exp.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {

/// A Patch is the scores that one tile holds.
struct Patch {
  Dim head;
  Range queries, keys;
};

/// A BandPass takes one band over its keys.
template <class T>
struct BandPass {
  static constexpr T masked = -std::numeric_limits<T>::infinity();

  BandPass(const AttentionPlan& plan, const Band& band)
      : plan(plan),
        call(plan.call),
        band(band),
        sequence(plan.sequence(band.sequence)),
        products(plan) {}

  Slot slot(Dim index) const {
    return slot_of(plan, sequence, band.kv_head, band.slots.begin + index);
  }
  Matrix<T> query_rows(const View& x, const Slot& of) const {
    return rows_of<T>(x, sequence, of.head, of.queries.begin);
  }
  Matrix<T> key_rows(const View& x, Range keys) const {
    return rows_of<T>(x, sequence, band.kv_head, keys.begin);
  }
  /// Returns a patch of x [batch, heads, queries, keys].
  template <class Element = T>
  Matrix<Element> scores_of(const View& x, const Patch& patch) const {
    return rows_of<Element>(x, sequence, patch.head, patch.queries.begin)
        .from(0, sequence.first + patch.keys.begin);
  }

  /// Prefetches what follows a block of keys: the next block, or the start of the next band.
  void prefetch_after(Dim key_block, const Band* next, std::initializer_list<const View*> by_query,
                      std::initializer_list<const View*> by_key) {
    products.ahead.clear();
    const bool is_last = key_block + 1 == band.key_blocks.end;
    if (is_last && next == nullptr) return;
    const Sequence of = is_last ? plan.sequence(next->sequence) : sequence;
    const auto push = [&](std::initializer_list<const View*> views, Dim head, Range rows) {
      for (const View* x : views) {
        products.ahead.push(
            rows_of<T>(*x, of, head, rows.begin).prefetcher(rows.size(), x->shape[3]));
      }
    };
    if (!is_last) return push(by_key, band.kv_head, block_of(key_block + 1, of.keys));
    const Slot first = slot_of(plan, of, next->kv_head, next->slots.begin);
    push(by_query, first.head, first.queries);
    push(by_key, next->kv_head, block_of(next->key_blocks.begin, of.keys));
  }

  /// Calls body(patch) for what a block of queries may see of a block of keys. Where causality or
  /// the window cuts through the tile, narrow patches follow its edge.
  HWY_INLINE void for_each_patch(const Slot& of, Range keys, auto body) const {
    const bool is_whole = !products.takes_parts() || sequence.hides_none(of.queries, keys);
    const Dim step = is_whole ? attention_block : std::max<Dim>(2 * lanes<T>, 16);
    for (Dim first = of.queries.begin; first < of.queries.end; first += step) {
      const Range queries{first, std::min(first + step, of.queries.end)};
      const Range seen = sequence.keys_seen_by(queries).within(keys);
      if (seen.size() > 0) body(Patch{of.head, queries, is_whole ? keys : seen});
    }
  }

  /// The tile gets the scores with their biases, and `masked` where a query may not see a key.
  /// `queries` is the patch's, scaled and transposed.
  void score(const Patch& patch, const RightFactor<T>& queries, const Matrix<T>& tile) {
    products.set(tile, patch.keys.size(), key_rows(call.k, patch.keys), queries);
    if (call.bias.present) add_bias(patch, tile);
    if (call.distance_bias.present) add_distance_bias(patch, tile);
    if (call.allow.present) apply_mask(patch, tile);
    if (!sequence.hides_none(patch.queries, patch.keys)) mask_by_distance(patch, tile);
  }

  /// The tile gets the factor by which dropout multiplies each weight. The draw is `dropout`'s,
  /// over all the scores.
  void draw_dropout_mask(const Patch& patch, const Matrix<T>& tile) const {
    const std::uint64_t threshold = bernoulli_threshold(1 - call.dropout);
    const auto gain = static_cast<T>(dropout_gain(call.dropout));
    const Dim first_row = (sequence.item * plan.heads + patch.head) * plan.queries +
                          sequence.first + patch.queries.begin;
    const Dim first_key = sequence.first + patch.keys.begin;
    const Dim count = patch.keys.size();
    const Dim columns = round_up(count, lanes<T>);
    // Comparing 32 bits is vectorised, and the threshold has 33.
    const auto last_kept = static_cast<std::uint32_t>(threshold - 1);
    const T kept = threshold == 0 ? 0 : gain;
    std::array<std::uint32_t, lanes<T> * attention_block> words{};
    std::array<T, lanes<T> * attention_block> mask;
    for (Dim j = 0; j < patch.queries.size(); j += lanes<T>) {
      for (Dim lane = 0; lane < std::min(lanes<T>, patch.queries.size() - j); ++lane) {
        host::random_words(call.key, (first_row + j + lane) * plan.keys + first_key, count,
                           &words[lane * columns]);
      }
      for (Dim i = 0; i < lanes<T> * columns; ++i) mask[i] = words[i] <= last_kept ? kept : 0;
      transpose(mask.data(), columns, lanes<T>, columns, tile.at(0, j), tile_stride);
    }
  }

  /// A tile's scores at one distance lie on a diagonal. That of key i and query j has the number
  /// j - i + keys - 1, and this returns its column of the distance bias.
  Dim column_of_diagonal(const Patch& patch, Dim diagonal) const {
    return sequence.bias_column(patch.queries.begin + diagonal, patch.keys.end - 1,
                                call.distance_bias.shape[1]);
  }

  const AttentionPlan& plan;
  const AttentionCall& call;
  const Band& band;
  const Sequence sequence;
  TileProducts<T> products;

 private:
  void add_bias(const Patch& patch, const Matrix<T>& tile) const {
    const Matrix<T> bias = scores_of(call.bias, patch);
    for (Dim i = 0; i < patch.keys.size(); ++i) {
      for (Dim j = 0; j < patch.queries.size(); ++j)
        tile.data[i * tile_stride + j] += *bias.at(j, i);
    }
  }

  void add_distance_bias(const Patch& patch, const Matrix<T>& tile) const {
    const T* table = call.distance_bias.as<T>() + patch.head * call.distance_bias.strides[0];
    const Dim keys = patch.keys.size();
    const Dim columns = round_up(patch.queries.size(), lanes<T>);
    std::array<T, 2 * attention_block> diagonals;
    for (Dim i = 0; i < keys + columns - 1; ++i) diagonals[i] = table[column_of_diagonal(patch, i)];
    for (Dim i = 0; i < keys; ++i) {
      T* row = tile.at(i, 0);
      for (Dim j = 0; j < columns; j += lanes<T>) {
        store(load(row + j) + load(&diagonals[keys - 1 - i + j]), row + j);
      }
    }
  }

  void apply_mask(const Patch& patch, const Matrix<T>& tile) const {
    const Matrix<bool> allow = scores_of<bool>(call.allow, patch);
    for (Dim i = 0; i < patch.keys.size(); ++i) {
      T* row = tile.at(i, 0);
      if (allow.row_stride == 0) {
        if (!*allow.at(0, i)) std::fill_n(row, patch.queries.size(), masked);
        continue;
      }
      for (Dim j = 0; j < patch.queries.size(); ++j) {
        if (!*allow.at(j, i)) row[j] = masked;
      }
    }
  }

  void mask_by_distance(const Patch& patch, const Matrix<T>& tile) const {
    const Dim count = patch.queries.size();
    // All the queries see the keys that both the first and the last of them see.
    const auto seen_by = [&](Dim query) { return sequence.keys_seen_by({query, query + 1}); };
    const Range open = seen_by(patch.queries.begin).within(seen_by(patch.queries.end - 1));
    for (Dim key = patch.keys.begin; key < patch.keys.end; ++key) {
      if (key >= open.begin && key < open.end) {
        key = open.end - 1;
        continue;
      }
      const Range seeing = sequence.queries_seeing(key).within(patch.queries);
      const auto column = [&](Dim query) {
        return hn::Set(Tag<T>{}, static_cast<T>(query - patch.queries.begin));
      };
      const Vec<T> begin = column(seeing.begin);
      const Vec<T> end = column(seeing.end);
      Vec<T> place = hn::Iota(Tag<T>{}, 0);
      T* row = tile.at(key - patch.keys.begin, 0);
      for (Dim j = 0; j < count; j += lanes<T>, place += splat<T>(lanes<T>)) {
        const auto sees = hn::AndNot(place < begin, place < end);
        store(hn::IfThenElse(sees, load(row + j), splat<T>(masked)), row + j);
      }
    }
  }
};

}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
