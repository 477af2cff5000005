#pragma once

#include <memory>
#include <string>
#include <vector>

#include "reel/nn/module.hpp"

namespace reel::nn {

struct LoraOptions {
  Dim rank = 8;
  /// The scale is alpha / rank.
  double alpha = 16;
  /// On each adapter's input, in training.
  double dropout = 0;
  /// Patterns for the whole names of Linear layers, such as "*.query". Each must match one.
  /// With none, it is every Linear whose weight is not tied, and so can be merged.
  std::vector<std::string> targets{};
};

/// One layer's adapter, which adds scale * x a^T b^T to its output.
struct LoraLayer {
  /// Of the Linear, within the model.
  std::string name{};
  Tensor a{};  ///< [rank, in]
  Tensor b{};  ///< [out, rank]
  double scale = 1;
};

/// Low-rank adapters on a model's Linear layers, for as long as this object lives. Their matrices
/// are the model's parameters "<layer>.lora.a" and "<layer>.lora.b", and are f32 over bf16 weights.
/// Do not make, merge or destroy one while another thread runs the model.
class Lora {
 public:
  /// Freezes the model's parameters. Each a starts as a Linear's weight does and each b at 0, so
  /// the output does not change yet. Throws if a layer has an adapter already.
  [[nodiscard]] explicit Lora(Module& model, const LoraOptions& options = {}, Where where = {});
  /// The same, starting from copies of ready matrices.
  [[nodiscard]] static Lora from_layers(Module& model, const std::vector<LoraLayer>& layers,
                                        double dropout = 0, Where where = {});

  Lora(Lora&&) = default;
  Lora& operator=(Lora&&) = default;

  /// What to train and save, named as in the model.
  NamedTensors parameters() const;
  /// With handles to the parameters.
  std::vector<LoraLayer> layers() const;
  double dropout() const { return dropout_; }

  /// Adds scale * b a to each weight, rounding if that is bf16, and removes the adapters. The
  /// weights stay frozen. Throws if one of them is tied, as its other uses would change too.
  void merge(Where where = {});

 private:
  class Branch;

  explicit Lora(double dropout) : dropout_(dropout) {}
  void attach(const Scope& scope, const std::vector<LoraLayer>& layers);

  std::vector<std::shared_ptr<const Branch>> branches_;
  double dropout_;
};

}  // namespace reel::nn
