#include "cpu/kernels/strided_loop.hpp"

#include <algorithm>
#include <cstdlib>

#include "cpu/threads/parallel.hpp"

namespace reel::detail::host {
namespace {

constexpr std::array<Dim, Run::most_views> unit_strides{1, 1, 1, 1, 1, 1, 1};

struct Loop {
  Dim size;
  std::array<Dim, Run::most_views> stride;
};

/// These loops visit every element. The innermost comes first, and they are as few as the strides
/// allow.
class LoopNest {
 public:
  explicit LoopNest(std::initializer_list<const View*> views) : views_(views) {
    const View& last = **std::prev(views.end());
    for (Dim axis = last.shape.size() - 1; axis >= 0; --axis) {
      elements_ *= last.shape[axis];
      if (last.shape[axis] > 1) insert(axis, last);
    }
    merge();
    for (std::size_t v = 0; depth_ > 1 && v < views.size(); ++v) {
      row_bytes_[v] = loops_[1].stride[v] * size_of(views.begin()[v]->dtype);
    }
  }

  Dim elements() const { return elements_; }

  void visit(Dim begin, Dim end, FunctionRef<void(const Run&)> body) const {
    std::array<Dim, Shape::max_rank> index{};
    Dim rest = begin;
    for (std::size_t k = 0; rest > 0; ++k) {
      index[k] = rest % loops_[k].size;
      rest /= loops_[k].size;
    }
    while (begin < end) {
      Run run{{}, loops_[0].stride, std::min(loops_[0].size - index[0], end - begin)};
      for (std::size_t v = 0; const View* view : views_) {
        Dim offset = 0;
        for (std::size_t k = 0; k < depth_; ++k) offset += index[k] * loops_[k].stride[v];
        run.data[v++] = view->data + offset * size_of(view->dtype);
      }
      body(run);
      begin += run.count;
      // Along the second loop, one whole run follows from the last by a fixed step.
      while (depth_ > 1 && index[0] == 0 && index[1] + 1 < loops_[1].size &&
             begin + run.count <= end) {
        for (std::size_t v = 0; v < views_.size(); ++v) run.data[v] += row_bytes_[v];
        body(run);
        begin += run.count;
        ++index[1];
      }
      index[0] = 0;
      for (std::size_t k = 1; k < depth_ && ++index[k] == loops_[k].size; ++k) index[k] = 0;
    }
  }

 private:
  void insert(Dim axis, const View& last) {
    Loop loop{last.shape[axis], {}};
    for (std::size_t v = 0; const View* view : views_) loop.stride[v++] = view->strides[axis];
    const auto order = [&](const Loop& of) { return std::abs(of.stride[views_.size() - 1]); };
    std::size_t place = depth_++;
    for (; place > 0 && order(loops_[place - 1]) > order(loop); --place) {
      loops_[place] = loops_[place - 1];
    }
    loops_[place] = loop;
  }

  void merge() {
    if (depth_ == 0) loops_[depth_++] = {1, unit_strides};
    std::size_t kept = 0;
    for (std::size_t k = 1; k < depth_; ++k) {
      Loop& inner = loops_[kept];
      const auto continues = [&](Dim step, Dim outer_step) {
        return step * inner.size == outer_step;
      };
      if (std::equal(inner.stride.begin(), inner.stride.end(), loops_[k].stride.begin(),
                     continues)) {
        inner.size *= loops_[k].size;
      } else {
        loops_[++kept] = loops_[k];
      }
    }
    depth_ = kept + 1;
  }

  std::initializer_list<const View*> views_;
  std::array<Loop, Shape::max_rank> loops_;
  std::array<Dim, Run::most_views> row_bytes_{};
  std::size_t depth_ = 0;
  Dim elements_ = 1;
};

}  // namespace

void for_each_run(std::initializer_list<const View*> views, FunctionRef<void(const Run&)> body,
                  Dim per_task) {
  if (const Shape& shape = (*views.begin())->shape; shape.size() <= 1) {
    // Scalars and short vectors are common, and are one run already.
    Run run{{}, unit_strides, shape.empty() ? 1 : shape[0]};
    for (std::size_t v = 0; const View* view : views) {
      if (!shape.empty()) run.stride[v] = view->strides[0];
      run.data[v++] = view->data;
    }
    if (run.count > 0 && run.count <= per_task) return body(run);
  }
  const LoopNest nest(views);
  if (nest.elements() == 0) return;
  if (nest.elements() <= 2 * per_task) return nest.visit(0, nest.elements(), body);
  parallel_blocks(nest.elements(), per_task,
                  [&](Dim begin, Dim end) { nest.visit(begin, end, body); });
}

}  // namespace reel::detail::host
