#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "reel/tensor.hpp"

namespace reel {

struct NamedTensor {
  std::string name{};
  Tensor tensor{};
  /// The other names of a tied weight. Loading accepts any of them.
  std::vector<std::string> aliases{};
};

/// Tensors with names, in order: a model's parameters, an optimizer's state, a file's contents.
/// It holds handles, so writing to one of its tensors writes to the model.
class NamedTensors {
 public:
  NamedTensors() = default;
  NamedTensors(std::initializer_list<NamedTensor> entries, Where where = {});

  /// Throws if the name is taken or the tensor is not defined.
  void add(NamedTensor entry, Where where = {});
  /// Adds all of `others`, each under `prefix` + its name.
  void add_all(const NamedTensors& others, std::string_view prefix = "", Where where = {});

  bool contains(std::string_view name) const;
  /// Throws if no tensor has that name.
  Tensor at(std::string_view name, Where where = {}) const;

  /// Those with a name that `pattern` matches whole, where * stands for any run of characters.
  NamedTensors matching(std::string_view pattern) const;
  /// Those that are not among `others`, by identity.
  NamedTensors without(const NamedTensors& others) const;
  /// Those for which `keep(const NamedTensor&)` is true.
  template <class Predicate>
  NamedTensors filter(Predicate keep) const {
    NamedTensors kept;
    for (const NamedTensor& entry : entries_) {
      if (keep(entry)) kept.add(entry);
    }
    return kept;
  }

  Dim size() const { return static_cast<Dim>(entries_.size()); }
  bool empty() const { return entries_.empty(); }
  /// The elements of all the tensors together.
  Dim numel() const;

  auto begin() const REEL_LIFETIMEBOUND { return entries_.begin(); }
  auto end() const REEL_LIFETIMEBOUND { return entries_.end(); }

 private:
  std::vector<NamedTensor> entries_;
  std::map<std::string, std::size_t, std::less<>> places_;
};

struct AssignOptions {
  /// Leave a destination as it is when the source has nothing for it.
  bool allow_missing = false;
  /// Ignore a source that has no destination.
  bool allow_extra = false;
};

/// Copies each source into the destination of the same name, converting between floating dtypes
/// and devices. All or nothing: throws first, listing the missing, extra and misshapen names.
void assign(const NamedTensors& destinations, const NamedTensors& sources,
            const AssignOptions& options = {}, Where where = {});

}  // namespace reel
