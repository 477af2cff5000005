#include <algorithm>
#include <atomic>

#include "layers/checks.hpp"
#include "reel/nn/cache.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn {

using namespace detail;

namespace {

Shape with_length(Shape shape, Dim length) {
  shape[-2] = length;
  return shape;
}

void check_continues(const char* name, const Tensor& held, const Tensor& more) {
  require(with_length(held.shape(), more.size(-2)) == more.shape() &&
              held.dtype() == more.dtype() && held.device() == more.device(),
          "the cache holds {} {}{}, which {}{} cannot continue", name, held.dtype(), held.shape(),
          more.dtype(), more.shape());
}

Tensor extended(const Tensor& held, const Tensor& more) {
  return held.defined() ? concat({held, more}, -2) : clone(more);
}

void write_at(const Tensor& room, Dim start, const Tensor& part) {
  assign(slice(room, -2, start, start + part.size(-2)), part);
}

/// Room for `capacity` tokens like those of `more`, which starts with `held`.
Tensor enlarged(const Tensor& held, const Tensor& more, Dim capacity) {
  Tensor room = zeros(with_length(more.shape(), capacity), more.options());
  if (held.defined()) write_at(room, 0, held);
  return room;
}

}  // namespace

/// Copies of a cache share this. What lies before `filled` never changes, and the space after it
/// goes to the first copy that asks.
struct KeyValues::Room {
  Room(Tensor all_keys, Tensor all_values, Dim length)
      : keys(std::move(all_keys)), values(std::move(all_values)), filled(length) {}

  bool claim(Dim start, Dim stop) {
    return stop <= keys.size(-2) && filled.compare_exchange_strong(start, stop);
  }

  Tensor keys;
  Tensor values;
  std::atomic<Dim> filled;
};

Tensor KeyValues::keys() const { return room_ ? slice(room_->keys, -2, 0, length()) : Tensor(); }

Tensor KeyValues::values() const {
  return room_ ? slice(room_->values, -2, 0, length()) : Tensor();
}

void KeyValues::append(const Tensor& keys, const Tensor& values, bool differentiable, Where where) {
  const Frame frame("KeyValues::append", where);
  require(keys.rank() >= 3 && keys.shape().first(-1) == values.shape().first(-1),
          "keys {} and values {} must both be [..., kv_heads, length, width]", keys.shape(),
          values.shape());
  const Tensor held_keys = this->keys();
  const Tensor held_values = this->values();
  if (room_) {
    check_continues("keys", held_keys, keys);
    check_continues("values", held_values, values);
    if (keys.size(-2) == 0) return;
  }

  const Dim start = length();
  const Dim stop = start + keys.size(-2);
  std::shared_ptr<Room> room = room_;
  if (differentiable) {
    room = std::make_shared<Room>(extended(held_keys, keys), extended(held_values, values), stop);
  } else {
    if (!room || !room->claim(start, stop)) {
      const Dim capacity = std::max(stop, 2 * start);
      room = std::make_shared<Room>(enlarged(held_keys, keys, capacity),
                                    enlarged(held_values, values, capacity), stop);
    }
    write_at(room->keys, start, keys);
    write_at(room->values, start, values);
  }
  room_ = std::move(room);
  length_ = stop;
}

void KeyValues::reorder(const Tensor& rows, Where where) {
  const Frame frame("KeyValues::reorder", where);
  require(rows.rank() == 1, "rows must be a list, not {}", rows.shape());
  if (!room_) return;
  // The spare room moves too, or a beam search would copy everything twice for each token.
  room_ = std::make_shared<Room>(index_select(room_->keys, 0, rows),
                                 index_select(room_->values, 0, rows), length_);
}

}  // namespace reel::nn
