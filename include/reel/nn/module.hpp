#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "reel/nn/pass.hpp"
#include "reel/nn/scope.hpp"

namespace reel::nn {

/// The base of layers and models. Each has a const call operator with its own natural signature.
/// A module can be moved but not copied. An accessor of a temporary module returns a copy.
class Module {
 public:
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const Scope& scope() const& { return scope_; }
  Scope scope() const&& { return scope(); }
  NamedTensors parameters() const { return scope_.parameters(); }
  NamedTensors state() const { return scope_.state(); }

  // In a pattern, * stands for any run of characters. One that matches no parameter throws.
  void freeze(std::string_view pattern = "*", Where where = {});
  void unfreeze(std::string_view pattern = "*", Where where = {});
  /// Gives the matching parameters new values, but for those that are `Scope::is_fetched`.
  void initialize(std::string_view pattern, const Initializer& initializer, Where where = {});

  /// The modules from this one down, a line each, with their parameter counts.
  std::string tree() const;

 protected:
  /// `kind` names the class in messages and in `tree`. It must be a string literal.
  explicit Module(const Scope& scope, const char* kind = "Module");
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
  ~Module() = default;

  /// While the frame lives, errors and tape nodes carry the caller's line and this module's path.
  [[nodiscard]] Frame enter(Where where) const;

 private:
  Scope scope_;
  const char* kind_;
  std::shared_ptr<Scope::Owner> owner_;
};

}  // namespace reel::nn
