#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "reel/named_tensors.hpp"
#include "reel/nn/init.hpp"

namespace reel::nn {

namespace detail {
struct LayerFinder;
}

/// Gives the values of the parameter or buffer at `path`, or an undefined tensor if it has none.
/// The model takes that very memory, unless it has to convert the dtype or the device. In an f32
/// tree, a quantized weight stays as it is.
using ParameterSource = std::function<Tensor(const std::string& path, const Shape& shape)>;

/// Fetches by name from `tensors`, such as those that `load` gives.
ParameterSource fetch_from(NamedTensors tensors);

struct RootOptions {
  std::int64_t seed = 0;
  /// The parameters have this dtype. bf16 ones are frozen, and the activations are then f32.
  DType dtype = DType::f32;
  Device device = cpu();
  /// Every parameter starts at zero and nothing is drawn, for a model that is about to be assigned.
  bool blank = false;
  /// Parameters and buffers are fetched from it as they are made, until `Scope::end_source`. Those
  /// that it lacks get their initial values.
  ParameterSource source{};
  /// In an f32 tree, matrices that the source gives in bf16 or f16 stay so, and are frozen.
  bool keep_narrow = false;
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

  /// The path starts at the root, and is joined by dots.
  const std::string& path() const& { return *path_; }
  std::string path() const&& { return path(); }
  /// The dtype and device that the tree's modules compute in.
  TensorOptions options() const;
  bool is_blank() const;
  /// Lets the parameters that the tree gains from now on have their initial values.
  void end_blank() const;
  /// Whether the root still has its source, and that gave the parameter or buffer of this name.
  bool is_fetched(std::string_view name) const;
  /// Lets go of the root's source, and returns the whole tree's parameters and buffers that it
  /// lacked. Until then `Module::initialize` passes over what was fetched, for constructors' sake.
  NamedTensors end_source() const;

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
  friend struct detail::LayerFinder;
  struct Tree;
  struct Owner;

  Scope(std::shared_ptr<Tree> tree, std::string path);
  std::string free_path(std::string_view name) const;
  NamedTensors collect(bool with_buffers) const;

  std::shared_ptr<Tree> tree_;
  std::shared_ptr<const std::string> path_;
};

}  // namespace reel::nn
