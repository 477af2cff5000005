#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/flash_backward.cpp"
#include <hwy/foreach_target.h>

#include "cpu/attention/band_pass.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Each block of queries has a gradient of the distance bias to itself. They are added at the end.
template <class T>
class DistanceGradients {
 public:
  DistanceGradients(const AttentionPlan& plan, const View& out)
      : out_(out),
        size_(out.present ? out.shape.numel() : 0),
        first_blocks_(count_blocks(plan, out.present ? plan.sequences : 0)),
        parts_(first_blocks_.back() * size_) {
    std::fill_n(parts_.data(), first_blocks_.back() * size_, 0);
  }

  T* row_for(Dim sequence, const Patch& patch) const {
    const Dim block = first_blocks_[sequence] + patch.queries.begin / attention_block;
    return parts_.data() + block * size_ + patch.head * out_.shape[1];
  }

  void add_up() const {
    if (size_ == 0) return;
    const View parts{reinterpret_cast<std::byte*>(parts_.data()), out_.dtype,
                     Shape{1, first_blocks_.back(), size_}, Shape{0, size_, 1}};
    host::reduce(Reduce::sum, parts, out_);
  }

 private:
  static std::vector<Dim> count_blocks(const AttentionPlan& plan, Dim sequences) {
    std::vector<Dim> firsts(sequences + 1);
    for (Dim i = 0; i < sequences; ++i) {
      firsts[i + 1] = firsts[i] + ceil_div(plan.sequence(i).queries, attention_block);
    }
    return firsts;
  }

  const View& out_;
  Dim size_;
  std::vector<Dim> first_blocks_;
  Scratch<T> parts_;
};

/// Flash attention's backward pass computes the weights again from the saved statistics. With P
/// the weights, D dropout's scaled mask and G the output's gradient:
///   dV = (P D)^T G, dS = P (D G V^T - sum(G out)), dQ = scale dS K and dK = scale dS^T Q.
template <class T>
class FlashBackward : BandPass<T> {
  using Pass = BandPass<T>;
  using Pass::band;
  using Pass::call;
  using Pass::plan;
  using Pass::products;

 public:
  FlashBackward(const AttentionPlan& plan, const Band& band, const AttentionGradients& gradients,
                const DistanceGradients<T>& distances)
      : Pass(plan, band), gradients_(gradients), distances_(distances) {
    using Arena = TileArena<T>;
    const Dim count = band.slots.size();
    Arena arena(3 * tile_stride + (3 * count + 2) * Arena::padded(plan.key_width) +
                (2 * count + 1) * Arena::padded(plan.value_width));
    weights_ = arena.take_rows(tile_stride);
    dscores_ = arena.take_rows(tile_stride);
    dropout_mask_ = arena.take_rows(tile_stride);
    keys_ = arena.take_rows(plan.key_width);
    dkeys_ = arena.take_rows(plan.key_width);
    dvalues_ = arena.take_rows(plan.value_width);
    for (Dim i = 0; i < count; ++i) start(blocks_[i], this->slot(i), arena);
  }

  /// `index` is this band's place in the schedule.
  void run(BandSchedule& schedule, Dim index) {
    const std::span blocks(blocks_.data(), band.slots.size());
    for (Dim key_block = band.key_blocks.begin; key_block < band.key_blocks.end; ++key_block) {
      const Range keys = block_of(key_block, this->sequence.keys);
      pack_rows(this->key_rows(call.k, keys), keys.size(), plan.key_width, 1, keys_);
      const RightFactor<T> factor = products.factor(keys_, keys.size(), plan.key_width);
      load_key_gradients(keys, schedule.follows_another(index, key_block));
      this->prefetch_after(key_block, schedule.after(index),
                           {&call.q, &call.out, &gradients_.out, &gradients_.q},
                           {&call.k, &call.v, &gradients_.k, &gradients_.v});
      for (const Block& block : blocks) {
        this->for_each_patch(block.slot, keys, [&](const Patch& patch) {
          add(block, patch, factor, patch.keys.begin - keys.begin);
        });
      }
      store_key_gradients(keys);
      schedule.finish(index, key_block);
    }
    for (const Block& block : blocks) {
      unpack_rows(
          block.dqueries, block.slot.queries.size(), plan.key_width,
          [scale = static_cast<T>(call.scale)](Dim) { return scale; },
          this->query_rows(gradients_.q, block.slot));
    }
  }

 private:
  struct Block {
    Slot slot;
    /// The scaled queries and G are each kept transposed, and as they are.
    RightFactor<T> query_columns, dout_columns, query_rows, dout_rows;
    Matrix<T> dqueries;
    std::array<T, attention_block> shift, inverse_total, delta;
  };

  void start(Block& block, const Slot& slot, TileArena<T>& arena) const {
    const Dim count = slot.queries.size();
    const auto pack = [&](const View& x, double factor, RightFactor<T>& as_columns,
                          RightFactor<T>& as_rows) {
      const Dim width = x.shape[3];
      const Matrix<T> rows = arena.take_rows(width);
      const Matrix<T> columns = arena.take_columns(width);
      pack_rows(this->query_rows(x, slot), count, width, factor, rows);
      pack_transposed(rows, count, rows.row_stride, 1, columns.data);
      as_rows = products.factor(rows, count, width);
      as_columns = products.factor(columns, width, count);
    };
    block.slot = slot;
    pack(call.q, call.scale, block.query_columns, block.query_rows);
    pack(gradients_.out, 1, block.dout_columns, block.dout_rows);
    block.dqueries = arena.take_rows(plan.key_width);
    clear_rows(block.dqueries, count);

    const Matrix<T> out = this->query_rows(call.out, slot);
    const Matrix<T> dout = this->query_rows(gradients_.out, slot);
    const Matrix<T> saved = this->query_rows(call.statistics, slot);
    for (Dim j = 0; j < round_up(count, lanes<T>); ++j) {
      const Dim row = std::min(j, count - 1);
      block.shift[j] = *saved.at(row, 0);
      block.inverse_total[j] = *saved.at(row, 1);
      block.delta[j] = static_cast<T>(sum_over<T>(
          plan.value_width,
          [g = dout.at(row, 0), y = out.at(row, 0)](auto at) { return at.load(g) * at.load(y); }));
    }
  }

  void load_key_gradients(Range keys, bool are_begun) const {
    if (are_begun) {
      pack_rows(this->key_rows(gradients_.k, keys), keys.size(), plan.key_width, 1, dkeys_);
      pack_rows(this->key_rows(gradients_.v, keys), keys.size(), plan.value_width, 1, dvalues_);
    } else {
      clear_rows(dkeys_, keys.size());
      clear_rows(dvalues_, keys.size());
    }
  }

  void store_key_gradients(Range keys) const {
    const auto one = [](Dim) { return 1; };
    unpack_rows(dkeys_, keys.size(), plan.key_width, one, this->key_rows(gradients_.k, keys));
    unpack_rows(dvalues_, keys.size(), plan.value_width, one, this->key_rows(gradients_.v, keys));
  }

  /// The patch starts at row `first_key` of the block of keys.
  void add(const Block& block, const Patch& patch, const RightFactor<T>& key_factor,
           Dim first_key) {
    const Dim first = patch.queries.begin - block.slot.queries.begin;
    const Dim queries = patch.queries.size();
    const Dim columns = round_up(queries, lanes<T>);
    const Dim keys = patch.keys.size();
    this->score(patch, block.query_columns.with_columns(first, columns), weights_);
    products.set(dscores_, keys, this->key_rows(call.v, patch.keys),
                 block.dout_columns.with_columns(first, columns));
    if (call.dropout > 0) this->draw_dropout_mask(patch, dropout_mask_);
    for (Dim j = 0; j < queries; j += lanes<T>) {
      call.dropout > 0 ? softmax_backward<true>(block, first + j, j, keys)
                       : softmax_backward<false>(block, first + j, j, keys);
    }
    products.add(dvalues_.from(first_key, 0), keys, weights_,
                 block.dout_rows.with_rows(first, queries));
    products.add(dkeys_.from(first_key, 0), keys, dscores_,
                 block.query_rows.with_rows(first, queries));
    products.add(block.dqueries.from(first, 0), queries, dscores_.transposed(),
                 key_factor.with_rows(first_key, keys));
    if (gradients_.bias.present) {
      const Matrix<T> dbias = this->scores_of(gradients_.bias, patch);
      transpose(dscores_.data, tile_stride, keys, queries, dbias.data, dbias.row_stride);
    }
    if (gradients_.distance_bias.present) add_distance_gradient(patch);
  }

  /// Turns the scores into P D, and G V^T into dS, for one vector of queries. They start at `query`
  /// of the block, and at `column` of the tiles.
  template <bool Drops>
  HWY_FLATTEN void softmax_backward(const Block& block, Dim query, Dim column, Dim keys) const {
    T* weights = weights_.data + column;
    T* dscores = dscores_.data + column;
    const T* mask = dropout_mask_.data + column;
    const Vec<T> shift = load(&block.shift[query]);
    const Vec<T> inverse = load(&block.inverse_total[query]);
    const Vec<T> delta = load(&block.delta[query]);
    for_each_exp<T>(
        keys, [=](Dim i) { return load(weights + i * tile_stride) - shift; },
        [=](Dim i, Vec<T> exponential) {
          const Dim at = i * tile_stride;
          const Vec<T> weight = exponential * inverse;
          const auto dropped = [&](Vec<T> x) { return Drops ? x * load(mask + at) : x; };
          store(weight * (dropped(load(dscores + at)) - delta), dscores + at);
          store(dropped(weight), weights + at);
        });
  }

  void add_distance_gradient(const Patch& patch) const {
    const Dim keys = patch.keys.size();
    const Dim queries = patch.queries.size();
    std::array<T, 2 * attention_block + lanes<T>> diagonals{};
    for (Dim i = 0; i < keys; ++i) {
      for_each_vector<T>(0, queries,
                         [row = dscores_.at(i, 0), to = &diagonals[keys - 1 - i]](auto at) {
                           store(load(to + at.index) + at.load(row), to + at.index);
                         });
    }
    T* table = distances_.row_for(band.sequence, patch);
    for (Dim i = 0; i < keys + queries - 1; ++i) {
      table[this->column_of_diagonal(patch, i)] += diagonals[i];
    }
  }

  const AttentionGradients& gradients_;
  const DistanceGradients<T>& distances_;
  Matrix<T> weights_, dscores_, dropout_mask_, keys_, dkeys_, dvalues_;
  std::array<Block, most_band_blocks> blocks_;
};

/// Whether a key lies too far before the first query, which cannot be in a packed sequence.
bool has_unseen_keys(const AttentionPlan& plan) {
  return plan.queries == 0 || plan.heads == 0 || plan.keys - plan.queries >= plan.window;
}

void flash_attention_backward(const AttentionCall& call, const AttentionGradients& gradients) {
  const AttentionPlan plan(call);
  if (gradients.bias.present) host::fill(0, gradients.bias);
  if (has_unseen_keys(plan)) {
    host::fill(0, gradients.k);
    host::fill(0, gradients.v);
  }
  BandSchedule bands(plan, available_threads());
  with_floating_type(call.q.dtype, [&]<class T>(T) {
    const DistanceGradients<T> distances(plan, gradients.distance_bias);
    bands.run([&](Dim index) {
      FlashBackward<T>(plan, bands[index], gradients, distances).run(bands, index);
    });
    distances.add_up();
  });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(flash_attention_backward);

void flash_attention_backward(const AttentionCall& call, const AttentionGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(flash_attention_backward)(call, gradients);
}

}  // namespace reel::detail::host
#endif
