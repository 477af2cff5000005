#include "layers/tree.hpp"

#include "layers/checks.hpp"
#include "reel/autograd.hpp"
#include "reel/modes.hpp"
#include "reel/ops/copy.hpp"

namespace reel::nn {

using namespace detail;

std::shared_ptr<Scope::Owner> Scope::Tree::add_owner(const std::string& path, const char* kind) {
  for (auto [at, end] = owners.equal_range(path); at != end;) {
    at = at->second.expired() ? owners.erase(at) : std::next(at);
  }
  auto owner = std::make_shared<Owner>(Owner{kind, ++made});
  owners.emplace(path, owner);
  return owner;
}

std::shared_ptr<Scope::Owner> Scope::Tree::nearest_owner(std::string_view path) const {
  for (auto [first, at] = owners.equal_range(path); at != first;) {
    if (auto owner = (--at)->second.lock()) return owner;
  }
  return path.empty() ? nullptr : nearest_owner(parent_path(path));
}

void Scope::Tree::check_free(const std::string& path) const {
  require(("." + path + ".").find("..") == std::string::npos, "the name '{}' has an empty part",
          path);
  require(path.find('*') == std::string::npos, "the name '{}' has a *, which is for patterns",
          path);
  const auto found = entries.find(path);
  require(found == entries.end() || found->second.expired(),
          "the name '{}' is taken; give each module a scope of its own", path);
}

void Scope::Tree::add_entry(const std::string& path, Entry entry) {
  entry.number = ++made;
  if (entry.identity == 0) entry.identity = entry.number;
  const auto shared = std::make_shared<const Entry>(std::move(entry));
  const std::shared_ptr<Owner> owner = nearest_owner(parent_path(path));
  (owner ? *owner : outside).entries.push_back(shared);
  entries[path] = shared;
}

TensorOptions Scope::Tree::computing_options() const {
  return {compute_dtype(options.dtype), options.device};
}

Tensor Scope::Tree::initial_values(const std::string& path, const Shape& shape,
                                   const Initializer& initializer) const {
  require(initializer != nullptr, "the initializer of '{}' is empty", path);
  const NoGrad no_grad;
  const Tensor values = initializer(Key(options.seed).fold(path), shape, computing_options());
  require(values.shape() == shape, "'{}' has shape {}, but its initial values have {}", path, shape,
          values.shape());
  // The initializer may have returned a tensor that its caller still uses.
  return clone(to_device(cast(values, parameter_dtype(path, options.dtype)), options.device));
}

Tensor Scope::Tree::fetch(const std::string& path, const Shape& shape, DType dtype) const {
  if (!options.source) return {};
  const Tensor values = options.source(path, shape);
  if (!values.defined()) return {};
  require(values.shape() == shape, "'{}' has shape {}, but its source has {}", path, shape,
          values.shape());
  require(values.dtype() == dtype || (is_floating(values.dtype()) && is_floating(dtype)),
          "'{}' is {}, but its source has {}", path, dtype, values.dtype());
  const bool is_kept = is_quantized(values.dtype()) || (options.keep_narrow && shape.size() == 2 &&
                                                        is_storage_only(values.dtype()));
  return to_device(cast(detach(values), is_kept && dtype == DType::f32 ? values.dtype() : dtype),
                   options.device);
}

}  // namespace reel::nn
