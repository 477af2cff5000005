#include "cpu/gemm/epilogue.hpp"

#include "cpu/element_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/floating_point.hpp"
#include "cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/activations.hpp"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::host::HWY_NAMESPACE {
namespace {

/// Returns where a row of the part starts in x, or null if x is absent.
template <class T>
HWY_INLINE T* start_of_row(const View& x, const Epilogue::Part& part, Dim row) {
  return x.present ? x.as<T>() + (part.row + row) * x.strides[0] + part.column : nullptr;
}

template <class T, Nonlinearity F>
HWY_NOINLINE HWY_FLATTEN void gate_row(Dim count, const T* x, const T* factor, T* y) {
  for_each_vector<T>(0, count, [=](auto at) {
    const Vec<T> v = at.load(x);
    const Vec<T> value = activated<F>(v, v).value;
    at.store(factor != nullptr ? value * at.load(factor) : value, y);
  });
}

/// Everything is read before anything is written, as the results may be the inputs.
template <class T, Nonlinearity F>
HWY_NOINLINE HWY_FLATTEN void gate_row_backward(Dim count, const T* x, const T* factor, T* y,
                                                const T* gradient, T* dx, T* dfactor) {
  for_each_vector<T>(0, count, [=](auto at) {
    const Vec<T> by = factor != nullptr ? at.load(factor) : splat<T>(1);
    const Vec<T> dy = at.load(gradient);
    const Activated<Vec<T>> result = activated<F>(at.load(x), dy * by);
    if (y != nullptr) at.store(result.value * by, y);
    if (dx != nullptr) at.store(result.gradient, dx);
    if (dfactor != nullptr) at.store(dy * result.value, dfactor);
  });
}

template <class T, Nonlinearity F>
void gate_rows(const GateCall& call, const Epilogue::Part& part) {
  for (Dim row = 0; row < part.rows; ++row) {
    const auto in = [&](const View& x) { return start_of_row<T>(x, part, row); };
    if (call.gradient.present) {
      gate_row_backward<T, F>(part.columns, in(call.x), in(call.factor), in(call.y),
                              in(call.gradient), in(call.dx), in(call.dfactor));
    } else {
      gate_row<T, F>(part.columns, in(call.x), in(call.factor), in(call.y));
    }
  }
}

template <class T>
void run_epilogue_as(const Epilogue& epilogue, const Epilogue::Part& part) {
  for (Dim row = 0; epilogue.bias.present && row < part.rows; ++row) {
    T* out = start_of_row<T>(epilogue.out, part, row);
    const T* bias = epilogue.bias.as<T>() + part.column;
    for_each_vector<T>(0, part.columns,
                       [=](auto at) { at.store(at.load(out) + at.load(bias), out); });
  }
  if (const GateCall* call = epilogue.gate) {
    with_nonlinearity(call->f, [&]<Nonlinearity F>() { gate_rows<T, F>(*call, part); });
  }
}

void run_epilogue(const Epilogue& epilogue, const Epilogue::Part& part) {
  with_floating_type(epilogue.out.dtype, [&]<class T>(T) { run_epilogue_as<T>(epilogue, part); });
}

}  // namespace
}  // namespace reel::detail::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail::host {

HWY_EXPORT(run_epilogue);

void Epilogue::run(const Part& part) const { HWY_DYNAMIC_DISPATCH(run_epilogue)(*this, part); }

std::array<Prefetcher, 3> Epilogue::prefetchers(const Part& part) const {
  if (gate == nullptr) return {};
  const auto of = [&](const View& x, bool is_covered) {
    if (!x.present || is_covered || x.data == out.data) return Prefetcher();
    const Dim bytes = size_of(x.dtype);
    return Prefetcher::of_matrix(x.data + (part.row * x.strides[0] + part.column) * bytes, bytes,
                                 part.rows, part.columns, x.strides[0], 1);
  };
  return {of(gate->x, false), of(gate->factor, false),
          of(gate->y, gate->y.data == gate->x.data || gate->y.data == gate->factor.data)};
}

void gate(const GateCall& call) {
  const View no_bias;
  const Epilogue epilogue{call.x, no_bias, &call};
  const Dim width = call.x.shape[1];
  parallel_blocks(call.x.shape[0], rows_per_task(width), [&](Dim begin, Dim end) {
    const FlushSubnormals flush;
    epilogue.run({begin, 0, end - begin, width});
  });
}

}  // namespace reel::detail::host
#endif
