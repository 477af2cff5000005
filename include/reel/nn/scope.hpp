#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "reel/named_tensors.hpp"
#include "reel/nn/init.hpp"

namespace reel::nn {

struct RootOptions {
  std::int64_t seed = 0;
  /// Of the parameters. bf16 ones are frozen, and the activations are then f32.
  DType dtype = DType::f32;
  Device device = cpu();
  /// Start every parameter at zero and draw nothing, for a model that is about to be loaded.
  bool blank = false;
};

/// A place in a model's tree of names. Making a parameter through a scope registers it, until the
/// nearest module at or above that place is destroyed. Build a tree on one thread at a time.
class Scope {
 public:
  static Scope root(const RootOptions& options = {}, Where where = {});

  // Moving copies, so that no scope is ever empty.
  Scope(const Scope&) = default;
  Scope& operator=(const Scope&) = default;

  /// A place below this one: `scope["layers"][3]` is "layers.3".
  Scope operator[](std::string_view name) const;
  Scope operator[](Dim index) const;

  /// From the root, joined by dots.
  const std::string& path() const { return *path_; }
  /// The dtype and device that the tree's modules compute in.
  TensorOptions options() const;
  bool is_blank() const;
  /// Lets the parameters that the tree gains from now on have their initial values.
  void end_blank() const;

  /// A tensor that is trained and saved. Throws if the name is taken.
  Tensor parameter(std::string_view name, const Shape& shape, const Initializer& initializer,
                   Where where = {}) const;
  /// A copy of `values`, on the root's device, that is saved but not trained.
  Tensor buffer(std::string_view name, const Tensor& values, Where where = {}) const;
  /// Gives a parameter of this tree one more name. It is still updated, counted and saved once.
  Tensor tie(std::string_view name, const Tensor& parameter, Where where = {}) const;

  /// The parameters below this place, frozen ones too, in the order of their making.
  /// Their names are relative to this place.
  NamedTensors parameters() const;
  /// The parameters and buffers: what to save.
  NamedTensors state() const;

 private:
  friend class Module;
  friend class Linear;
  friend class Lora;
  struct Tree;
  struct Owner;

  Scope(std::shared_ptr<Tree> tree, std::string path);
  std::string free_path(std::string_view name) const;
  NamedTensors collect(bool with_buffers) const;

  std::shared_ptr<Tree> tree_;
  std::shared_ptr<const std::string> path_;
};

}  // namespace reel::nn
