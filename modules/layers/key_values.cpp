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

void write_at(const Tensor& buffer, Dim start, const Tensor& part) {
  assign(slice(buffer, -2, start, start + part.size(-2)), part);
}

/// Returns a buffer for `capacity` tokens like those of `more`, which starts with `held`.
Tensor enlarged(const Tensor& held, const Tensor& more, Dim capacity) {
  Tensor buffer = zeros(with_length(more.shape(), capacity), more.options());
  if (held.defined()) write_at(buffer, 0, held);
  return buffer;
}

}  // namespace

/// Copies of a KV cache share these. What lies before `filled` never changes, and the space after
/// it goes to the first copy that asks.
struct KeyValues::Buffers {
  Buffers(Tensor all_keys, Tensor all_values, Dim length)
      : keys(std::move(all_keys)), values(std::move(all_values)), filled(length) {}

  bool claim(Dim start, Dim stop) {
    return stop <= keys.size(-2) && filled.compare_exchange_strong(start, stop);
  }

  Tensor keys;
  Tensor values;
  std::atomic<Dim> filled;
};

Tensor KeyValues::keys() const {
  return buffers_ ? slice(buffers_->keys, -2, 0, length()) : Tensor();
}

Tensor KeyValues::values() const {
  return buffers_ ? slice(buffers_->values, -2, 0, length()) : Tensor();
}

void KeyValues::append(const Tensor& keys, const Tensor& values, bool differentiable, Where where) {
  const Frame frame("KeyValues::append", where);
  require(keys.rank() >= 3 && keys.shape().first(-1) == values.shape().first(-1),
          "keys {} and values {} must both be [..., kv_heads, length, width]", keys.shape(),
          values.shape());
  const Tensor held_keys = this->keys();
  const Tensor held_values = this->values();
  if (buffers_) {
    check_continues("keys", held_keys, keys);
    check_continues("values", held_values, values);
    if (keys.size(-2) == 0) return;
  }

  const Dim start = length();
  const Dim stop = start + keys.size(-2);
  std::shared_ptr<Buffers> buffers = buffers_;
  if (differentiable) {
    buffers =
        std::make_shared<Buffers>(extended(held_keys, keys), extended(held_values, values), stop);
  } else {
    if (!buffers || !buffers->claim(start, stop)) {
      const Dim capacity = std::max(stop, 2 * start);
      buffers = std::make_shared<Buffers>(enlarged(held_keys, keys, capacity),
                                          enlarged(held_values, values, capacity), stop);
    }
    write_at(buffers->keys, start, keys);
    write_at(buffers->values, start, values);
  }
  buffers_ = std::move(buffers);
  length_ = stop;
}

void KeyValues::reorder(const Tensor& rows, Where where) {
  const Frame frame("KeyValues::reorder", where);
  require(rows.rank() == 1, "rows must be a list, not {}", rows.shape());
  if (!buffers_) return;
  // The spare capacity moves too, or a beam search would copy everything twice for each token.
  buffers_ = std::make_shared<Buffers>(index_select(buffers_->keys, 0, rows),
                                       index_select(buffers_->values, 0, rows), length_);
}

}  // namespace reel::nn
