#include <cstring>

#include "core/access.hpp"
#include "core/lifetime.hpp"
#include "cpu/kernels.hpp"
#include "cpu/memory/allocator.hpp"
#include "cpu/paths.hpp"
#include "cpu/profiling.hpp"
#include "cpu/settings.hpp"
#include "cpu/threads/parallel.hpp"
#include "reel/device.hpp"

namespace reel {
namespace {

using namespace detail;
using host::attention_flops;
using host::product_flops;
using host::report_work;

/// Notes that a fused kernel ran.
bool count_use(Path path) {
  ++times_taken(path);
  return true;
}

class CpuFusedKernels final : public FusedKernels {
  bool linear(const LinearCall& call) override {
    report_work({&call.x, &call.weight, &call.residual, &call.out},
                product_flops(call.x, call.out));
    host::linear(call);
    return count_use(Path::linear);
  }
  const Packing* packing_for(const LinearCall& call) override { return host::packing_for(call); }
  bool look_up(const View& weight, const View& ids, const View& out) override {
    report_work({&out, &out});
    return host::look_up(weight, ids, out);
  }
  bool gate(const GateCall& call) override {
    report_work({&call.x, &call.factor, &call.y, &call.gradient, &call.dx, &call.dfactor});
    host::gate(call);
    return count_use(Path::gate);
  }
  bool activation(Nonlinearity f, const View& x, const View& gradient, const View& out) override {
    report_work({&x, &gradient, &out});
    host::activation(f, x, gradient, out);
    return count_use(gradient.present ? Path::activation_backward : Path::activation);
  }
  bool formula(Formula f, std::span<const View> inputs, const View& out) override {
    for (const View& input : inputs) report_work({&input});
    report_work({&out});
    host::formula(f, inputs, out);
    return count_use(Path::formula);
  }
  bool moments(const View& x, const View& centre, const View& f, const View& out) override {
    report_work({&x, &f, &out});
    host::moments(x, centre, f, out);
    return count_use(Path::moments);
  }
  bool sparse_product(const View& x, std::span<const View, 3> matrix, const View& out) override {
    report_work({&x, &out});
    host::sparse_product(x, matrix, out);
    return count_use(Path::sparse_product);
  }
  bool window_maxima(const View& x, std::span<const View, 3> taps, const View& out) override {
    if (x.shape.from(1).numel() >= Dim{1} << 31) return false;
    report_work({&x, &out});
    host::window_maxima(x, taps, out);
    return count_use(Path::window_maxima);
  }
  bool depthwise(const DepthwiseCall& call, const Window& window, bool backward) override {
    if (!host::suits_depthwise(window)) return false;
    report_work({&call.x, &call.y, &call.dx});
    host::depthwise(call, window, backward);
    return count_use(Path::depthwise);
  }
  bool dropout(const View& x, double p, Key key, const View& out) override {
    report_work({&x, &out});
    host::dropout(x, p, key, out);
    return count_use(Path::dropout);
  }
  bool rotary(const View& x, const View& cos, const View& sin, bool interleaved,
              const View& out) override {
    report_work({&x, &out});
    host::rotary(x, cos, sin, interleaved, out);
    return count_use(Path::rotary);
  }
  bool norm(const NormCall& call, const View& out) override {
    report_work({&call.x, &out});
    host::norm(call, out);
    return count_use(Path::norm);
  }
  bool norm_backward(const NormCall& call, const View& gradient,
                     const NormGradients& results) override {
    report_work({&call.x, &gradient, &results.x});
    host::norm_backward(call, gradient, results);
    return count_use(Path::norm_backward);
  }
  bool cross_entropy(const CrossEntropyCall& call, const View& losses) override {
    report_work({&call.logits});
    host::cross_entropy(call, losses);
    return count_use(Path::cross_entropy);
  }
  bool cross_entropy_backward(const CrossEntropyCall& call, const View& gradient,
                              const View& dlogits) override {
    report_work({&call.logits, &dlogits});
    host::cross_entropy_backward(call, gradient, dlogits);
    return count_use(Path::cross_entropy_backward);
  }
  bool attention(const AttentionCall& call) override {
    report_work({&call.q, &call.k, &call.v, &call.bias, &call.out}, attention_flops(call, 1, 1));
    (host::suits_decode_attention(call) ? host::decode_attention : host::flash_attention)(call);
    return count_use(Path::attention);
  }
  bool attention_backward(const AttentionCall& call, const AttentionGradients& gradients) override {
    report_work({&call.q, &call.k, &call.v, &call.bias, &call.out, &gradients.out, &gradients.q,
                 &gradients.k, &gradients.v, &gradients.bias},
                attention_flops(call, 3, 2));
    host::flash_attention_backward(call, gradients);
    return count_use(Path::attention_backward);
  }
  bool paged_attention(const PagedAttentionCall& call) override {
    if (!host::suits_paged_attention(call)) return false;
    report_work({&call.q, &call.out});
    host::paged_attention(call);
    return count_use(Path::paged_attention);
  }
  bool write_pages(const View& x, const View& slots, const View& pages) override {
    if (x.dtype != DType::f32) return false;
    report_work({&x, &x});
    host::write_pages(x, slots, pages);
    return count_use(Path::write_pages);
  }
  bool draw_tokens(const View& logits, std::span<const TokenDraw> draws, const View& out) override {
    if (logits.dtype != DType::f32) return false;
    report_work({&logits});
    host::draw_tokens(logits, draws, out);
    return count_use(Path::draw_tokens);
  }
  bool sum_squares(std::span<const View> parts, const View& out) override {
    for (const View& part : parts) report_work({&part});
    host::sum_squares(parts, out);
    return count_use(Path::sum_squares);
  }
  bool adam(std::span<const AdamCall> calls) override {
    for (const AdamCall& call : calls) {
      report_work({&call.parameter, &call.parameter, &call.gradient, &call.mean, &call.mean,
                   &call.mean_square, &call.mean_square});
    }
    host::adam(calls);
    return count_use(Path::adam);
  }
  bool descend(const DescentCall& call) override {
    report_work({&call.parameter, &call.parameter, &call.gradient, &call.direction,
                 &call.mean_square, &call.mean_square, &call.momentum, &call.momentum});
    host::descend(call);
    return count_use(Path::descend);
  }
};

void copy_bytes(void* to, const void* from, const View& contents) {
  const Dim bytes = size_of(contents.dtype, contents.shape.numel());
  if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
}

class CpuBackend final : public Backend {
 public:
  CpuBackend() { apply_environment(); }

 private:
  std::string name() const override { return "cpu"; }

  std::byte* allocate(Dim bytes) override { return host::allocate(bytes); }
  void release(std::byte* data, Dim bytes) noexcept override { host::release(data, bytes); }
  void upload(const void* from, const View& out) override { copy_bytes(out.data, from, out); }
  void download(const View& x, void* to) override { copy_bytes(to, x.data, x); }

  void fill(Scalar value, const View& out) override {
    report_work({&out});
    host::fill(value, out);
  }
  void copy(const View& x, const View& out) override {
    report_work({&x, &out});
    host::copy(x, out);
  }
  void unary(Unary op, const View& x, double parameter, const View& out) override {
    report_work({&x, &out});
    if (!is_floating(x.dtype)) return host::integer_unary(op, x, out);
    host::floating_unary(op, x, parameter, out);
  }
  void binary(Binary op, const View& a, const View& b, const View& out) override {
    report_work({&a, &b, &out});
    if (!is_floating(a.dtype)) return host::integer_binary(op, a, b, out);
    host::floating_binary(op, a, b, out);
  }
  void compare(Compare op, const View& a, const View& b, const View& out) override {
    report_work({&a, &b, &out});
    host::compare(op, a, b, out);
  }
  void select(const View& condition, const View& a, const View& b, const View& out) override {
    report_work({&condition, &a, &b, &out});
    host::select(condition, a, b, out);
  }
  void random(Key key, const Distribution& distribution, const View& out) override {
    report_work({&out});
    host::random(key, distribution, out);
  }

  void reduce(Reduce op, const View& x, const View& out) override {
    report_work({&x, &out});
    host::reduce(op, x, out);
  }
  void cumsum(const View& x, const View& out) override {
    report_work({&x, &out});
    host::cumsum(x, out);
  }
  void top_k(const View& x, const View& out) override {
    report_work({&x, &out});
    host::top_k(x, out);
  }

  void matmul(const View& a, const View& b, const View& out, bool accumulate,
              Precision precision) override {
    report_work({&a, &b, &out}, product_flops(a, out));
    host::matmul(a, b, out, accumulate, precision);
  }

  std::optional<Dim> first_outside(const View& indices, Dim limit,
                                   std::optional<Dim> ignored) override {
    return host::first_outside(indices, limit, ignored);
  }
  void gather(const View& x, Dim axis, const View& indices, const View& out) override {
    report_work({&out, &out});
    host::gather(x, axis, indices, out);
  }
  void scatter_add(const View& source, Dim axis, const View& indices, const View& out) override {
    report_work({&source, &source});
    host::scatter_add(source, axis, indices, out);
  }

  void unfold(const View& images, const Window& window, const View& columns) override {
    report_work({&images, &columns});
    host::im2col(images, window, columns);
  }
  void fold(const View& columns, const Window& window, const View& images) override {
    report_work({&columns, &images});
    host::col2im(columns, window, images);
  }

  void run_independent(Dim count, FunctionRef<void(Dim)> task) override {
    host::parallel_for(count, task);
  }

  FusedKernels* fused() override { return &fused_; }

  CpuFusedKernels fused_;
};

}  // namespace

Device cpu() {
  return Access::device(per_process([] { return CpuBackend(); }));
}

}  // namespace reel
