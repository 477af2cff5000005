#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reel/nn/scope.hpp"

namespace reel::nn {

namespace detail {

struct AdapterSlot;

/// One name of a parameter or buffer.
struct Entry {
  Tensor tensor;
  bool is_parameter;
  /// Its place in the order of making.
  Dim number;
  /// The number of the tensor's first name, which the names of a tied weight share.
  Dim identity;
};

inline std::string join_path(std::string_view above, std::string_view name) {
  return std::string(above).append(above.empty() ? "" : ".").append(name);
}

inline std::string_view parent_path(std::string_view path) {
  const std::size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

/// Calls `visit(name, object)` for each live object that a map of weak pointers has below `path`,
/// with its name relative to that path.
template <class Map, class Visit>
void for_each_below(const Map& map, const std::string& path, Visit visit) {
  const std::string prefix = join_path(path, "");
  for (auto at = map.lower_bound(prefix); at != map.end() && at->first.starts_with(prefix); ++at) {
    const std::string_view name = std::string_view(at->first).substr(prefix.size());
    if (auto object = at->second.lock(); object && !name.empty()) visit(name, std::move(object));
  }
}

}  // namespace detail

/// A module's stake in the tree. Its names are free again once it is gone.
struct Scope::Owner {
  const char* kind;
  Dim number;
  std::vector<std::shared_ptr<const detail::Entry>> entries{};
};

/// Refers to its entries and modules weakly, by path.
struct Scope::Tree {
  explicit Tree(const RootOptions& root) : options(root) {}

  std::shared_ptr<Owner> add_owner(const std::string& path, const char* kind);
  /// The innermost live module at or above `path`, if there is one.
  std::shared_ptr<Owner> nearest_owner(std::string_view path) const;

  /// Throws unless `path` is well formed and free.
  void check_free(const std::string& path) const;
  /// `tied_to` is the entry whose tensor this one shares, if any.
  void add_entry(const std::string& path, const Tensor& tensor, bool is_parameter,
                 const detail::Entry* tied_to = nullptr);

  TensorOptions computing_options() const;
  /// A new constant tensor with the first values of the parameter at `path`.
  Tensor initial_values(const std::string& path, const Shape& shape,
                        const Initializer& initializer) const;

  RootOptions options;
  Dim made = 0;
  std::map<std::string, std::weak_ptr<const detail::Entry>, std::less<>> entries;
  /// A module may build another in its own place, so a path can have several, outermost first.
  std::multimap<std::string, std::weak_ptr<Owner>, std::less<>> owners;
  /// Of each Linear, by the path of its weight.
  std::map<std::string, std::weak_ptr<detail::AdapterSlot>, std::less<>> adapter_slots;
  /// Keeps what was made outside any module.
  Owner outside{"", 0};
};

}  // namespace reel::nn
