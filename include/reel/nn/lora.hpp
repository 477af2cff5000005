#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reel/nn/module.hpp"

namespace reel::nn {

namespace detail {
struct AdapterExtras;
}

struct LoraOptions {
  Dim rank = 8;
  /// The scale is alpha / rank.
  double alpha = 16;
  /// This dropout is on each adapter's input, in training.
  double dropout = 0;
  /// Patterns for the whole names of Linear layers, such as "*.query". Each must match one.
  /// With none, it is every Linear whose weight is not tied, and so can be merged.
  std::vector<std::string> targets{};
};

/// One layer's adapter, which adds scale * x a^T b^T to its output.
struct LoraLayer {
  /// The name is that of the Linear, within the model.
  std::string name{};
  Tensor a{};  ///< [rank, in]
  Tensor b{};  ///< [out, rank]
  double scale = 1;
};

/// Low-rank adapters on a model's Linear layers, for as long as this object lives. Their matrices
/// are the model's parameters "<layer>.lora.a" and "<layer>.lora.b", and are f32 over bf16 weights.
/// A module named "task_head", as a TextEncoder has, takes no adapter and is trained whole.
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

  /// What to train and save, named as in the model. A task head and a loaded adapter's
  /// modules_to_save are among them.
  NamedTensors parameters() const;
  /// The layers hold handles to the parameters.
  std::vector<LoraLayer> layers() const;
  double dropout() const { return dropout_; }

  /// Adds scale * b a to each weight, rounding if that is bf16, and removes the adapters. The
  /// weights stay frozen. Throws if one of them is tied, as its other uses would change too, or is
  /// quantized, which would round the change away.
  void merge(Where where = {});

 private:
  friend class Pretrained;
  class Branch;

  // A pretrained model holds the adapter that came with it, until another takes its place.
  static void give_to(const Module& model, Lora lora);
  /// The result is null if the model holds none.
  static std::optional<Lora>* held_by(const Module& model);
  /// Returns whether there was one. The model may have other parameters afterwards.
  static bool drop_held_by(const Module& model);

  explicit Lora(double dropout) : dropout_(dropout) {}
  static std::vector<LoraLayer> first_layers(const Scope& scope, const LoraOptions& options);
  /// Throws unless each layer fits a Linear.
  void check_fit(const Scope& scope, const std::vector<LoraLayer>& layers) const;
  void attach(const Scope& scope, const std::vector<LoraLayer>& layers);
  /// The weights with their adapters added, each in the dtype for its name.
  NamedTensors merged_weights(const std::function<DType(const std::string&)>& dtype_of) const;

  std::vector<std::shared_ptr<const Branch>> branches_;
  double dropout_;
  std::shared_ptr<detail::AdapterExtras> extras_;
};

}  // namespace reel::nn
