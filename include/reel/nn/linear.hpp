#pragma once

#include "reel/nn/module.hpp"
#include "reel/ops/activations.hpp"

namespace reel::nn {

namespace detail {
struct AdapterSlot;
}

struct LinearOptions {
  bool bias = true;
  /// This parameter [out, in], such as an embedding's table, serves as the weight.
  Tensor tied_weight{};
};

/// x weight^T + bias, from [..., in] to [..., out]. Both start uniform within 1 / sqrt(in).
class Linear final : public Module {
 public:
  Linear(const Scope& scope, Dim in, Dim out, const LinearOptions& options = {}, Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;
  /// The pass is for the dropout of an adapter, which cannot be trained without one.
  Tensor operator()(const Tensor& x, const Pass& pass, Where where = {}) const;
  /// residual + (*this)(x, pass), with the sum in the product's own pass. An undefined residual
  /// adds nothing.
  Tensor add_to(const Tensor& residual, const Tensor& x, const Pass& pass, Where where = {}) const;

  const Tensor& weight() const& { return weight_; }
  Tensor weight() const&& { return weight(); }
  /// The bias is not defined if there is none.
  const Tensor& bias() const& { return bias_; }
  Tensor bias() const&& { return bias(); }
  /// Whether a Lora adds to the output, which `weight` and `bias` then no longer define.
  bool has_adapter() const;

 private:
  Tensor adapted(Tensor y, const Tensor& x, const Pass* pass) const;

  Tensor weight_;
  Tensor bias_;
  std::shared_ptr<detail::AdapterSlot> slot_;
};

struct DenseOptions {
  Activation activation = Activation::linear;
  bool bias = true;
};

/// A Linear and then an activation. Its parameters are `weight` and `bias`.
class Dense final : public Module {
 public:
  Dense(const Scope& scope, Dim in, Dim out, const DenseOptions& options = {}, Where where = {});

  Tensor operator()(const Tensor& x, Where where = {}) const;
  Tensor operator()(const Tensor& x, const Pass& pass, Where where = {}) const;

  const Tensor& weight() const& { return linear_.weight(); }
  Tensor weight() const&& { return weight(); }
  const Tensor& bias() const& { return linear_.bias(); }
  Tensor bias() const&& { return bias(); }

 private:
  Linear linear_;
  Activation activation_;
};

}  // namespace reel::nn
