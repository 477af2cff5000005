#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reel/nn/scope.hpp"

namespace reel::nn {

class Lora;

namespace detail {

struct AdapterSlot;

/// An entry is one name of a parameter or buffer.
struct Entry {
  Tensor tensor;
  bool is_parameter = true;
  bool is_fetched = false;
  /// Entries are numbered in the order of their making.
  Dim number = 0;
  /// The number of the tensor's first name, which the names of a tied weight share.
  Dim identity = 0;
};

inline std::string join_path(std::string_view above, std::string_view name) {
  return std::string(above).append(above.empty() ? "" : ".").append(name);
}

inline std::string_view parent_path(std::string_view path) {
  const std::size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

/// A module of this name is trained whole beside a Lora, and so is never kept in a narrow dtype.
inline constexpr std::string_view task_head_name = "task_head";

inline bool is_in_task_head(std::string_view path) {
  for (path = parent_path(path); !path.empty(); path = parent_path(path)) {
    if (path.substr(path.rfind('.') + 1) == task_head_name) return true;
  }
  return false;
}

/// The dtype of the parameter at `path`, in a tree of `dtype`.
inline DType parameter_dtype(std::string_view path, DType dtype) {
  return is_in_task_head(path) ? compute_dtype(dtype) : dtype;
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

/// A module owns its entries through this, so their names are free again once it is gone.
struct Scope::Owner {
  const char* kind;
  Dim number;
  std::vector<std::shared_ptr<const detail::Entry>> entries{};
  std::shared_ptr<std::optional<Lora>> held_adapter{};
};

/// The tree refers to its entries and modules weakly, by path.
struct Scope::Tree {
  explicit Tree(RootOptions root) : options(std::move(root)) {}

  std::shared_ptr<Owner> add_owner(const std::string& path, const char* kind);
  /// The innermost live module at or above `path`, if there is one.
  std::shared_ptr<Owner> nearest_owner(std::string_view path) const;

  /// Throws unless `path` is well formed and free.
  void check_free(const std::string& path) const;
  /// Numbers the entry. One with an identity already is another name of a tied weight.
  void add_entry(const std::string& path, detail::Entry entry);

  TensorOptions computing_options() const;
  /// Returns a new constant tensor with the first values of the parameter at `path`.
  Tensor initial_values(const std::string& path, const Shape& shape,
                        const Initializer& initializer) const;

  /// Returns what the source has for `path`, in `dtype`. The result is undefined if there is
  /// nothing.
  Tensor fetch(const std::string& path, const Shape& shape, DType dtype) const;

  RootOptions options;
  Dim made = 0;
  std::map<std::string, std::weak_ptr<const detail::Entry>, std::less<>> entries;
  /// A module may build another in its own place, so a path can have several, outermost first.
  std::multimap<std::string, std::weak_ptr<Owner>, std::less<>> owners;
  /// Each Linear's slot is found by the path of its weight.
  std::map<std::string, std::weak_ptr<detail::AdapterSlot>, std::less<>> adapter_slots;
  /// The adapter that came with a pretrained model. The root module's owner keeps it alive.
  std::weak_ptr<std::optional<Lora>> held_adapter;
  /// This owner keeps what was made outside any module.
  Owner outside{"", 0};
};

}  // namespace reel::nn
