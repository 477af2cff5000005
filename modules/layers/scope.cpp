#include "reel/nn/scope.hpp"

#include <algorithm>
#include <unordered_map>

#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel::nn {

using namespace detail;

ParameterSource fetch_from(NamedTensors tensors) {
  return [tensors = std::move(tensors)](const std::string& path, const Shape& /*shape*/) {
    return tensors.contains(path) ? tensors.at(path) : Tensor();
  };
}

Scope::Scope(std::shared_ptr<Tree> tree, std::string path)
    : tree_(std::move(tree)), path_(std::make_shared<const std::string>(std::move(path))) {}

Scope Scope::root(const RootOptions& options, Where where) {
  const Frame frame("Scope::root", where);
  require(is_floating(options.dtype), "parameters must be floating, not {}", options.dtype);
  require(!is_quantized(options.dtype), "for {} weights, build the model in f32 and call quantize",
          options.dtype);
  return {std::make_shared<Tree>(options), ""};
}

Scope Scope::operator[](std::string_view name) const { return {tree_, join_path(path(), name)}; }

Scope Scope::operator[](Dim index) const { return (*this)[std::to_string(index)]; }

TensorOptions Scope::options() const { return tree_->computing_options(); }

bool Scope::is_blank() const { return tree_->options.blank; }

void Scope::end_blank() const { tree_->options.blank = false; }

bool Scope::is_fetched(std::string_view name) const {
  const auto found = tree_->entries.find(join_path(path(), name));
  const auto entry = found != tree_->entries.end() ? found->second.lock() : nullptr;
  return tree_->options.source && entry && entry->is_fetched;
}

NamedTensors Scope::end_source() const {
  if (!tree_->options.source) return {};
  const Scope root(tree_, "");
  NamedTensors lacking =
      root.state().filter([&](const NamedTensor& entry) { return !root.is_fetched(entry.name); });
  tree_->options.source = nullptr;
  return lacking;
}

std::string Scope::free_path(std::string_view name) const {
  std::string full = join_path(path(), name);
  tree_->check_free(full);
  return full;
}

Tensor Scope::parameter(std::string_view name, const Shape& shape, const Initializer& initializer,
                        Where where) const {
  const Frame frame("parameter", where);
  const std::string full = free_path(name);
  const DType dtype = parameter_dtype(full, tree_->options.dtype);
  const Tensor fetched = tree_->fetch(full, shape, dtype);
  Tensor tensor = variable(fetched.defined() ? fetched
                           : is_blank()      ? zeros(shape, {dtype, options().device})
                                             : tree_->initial_values(full, shape, initializer));
  tree_->add_entry(full, {.tensor = tensor, .is_fetched = fetched.defined()});
  return tensor;
}

Tensor Scope::buffer(std::string_view name, const Tensor& values, Where where) const {
  const Frame frame("buffer", where);
  const std::string full = free_path(name);
  const Tensor fetched = tree_->fetch(full, values.shape(), values.dtype());
  Tensor tensor = fetched.defined() ? fetched : clone(to_device(detach(values), options().device));
  tree_->add_entry(full,
                   {.tensor = tensor, .is_parameter = false, .is_fetched = fetched.defined()});
  return tensor;
}

Tensor Scope::tie(std::string_view name, const Tensor& parameter, Where where) const {
  const Frame frame("tie", where);
  const std::string full = free_path(name);
  std::shared_ptr<const Entry> original;
  for_each_below(tree_->entries, "", [&](std::string_view, std::shared_ptr<const Entry> entry) {
    if (entry->is_parameter && entry->tensor.is(parameter)) original = std::move(entry);
  });
  require(original != nullptr, "'{}' can only be tied to a parameter of the same tree", full);
  tree_->add_entry(full, *original);
  return parameter;
}

NamedTensors Scope::parameters() const { return collect(false); }

NamedTensors Scope::state() const { return collect(true); }

NamedTensors Scope::collect(bool with_buffers) const {
  std::vector<std::pair<std::string_view, std::shared_ptr<const Entry>>> found;
  for_each_below(tree_->entries, path(), [&](std::string_view name, auto entry) {
    if (entry->is_parameter || with_buffers) found.emplace_back(name, std::move(entry));
  });
  std::sort(found.begin(), found.end(),
            [](const auto& a, const auto& b) { return a.second->number < b.second->number; });

  std::vector<NamedTensor> tensors;
  std::unordered_map<Dim, std::size_t> places;
  for (const auto& [name, entry] : found) {
    const auto [place, is_first_name] = places.emplace(entry->identity, tensors.size());
    if (is_first_name) {
      tensors.push_back({std::string(name), entry->tensor});
    } else {
      tensors[place->second].aliases.emplace_back(name);
    }
  }
  NamedTensors named;
  for (NamedTensor& tensor : tensors) named.add(std::move(tensor));
  return named;
}

}  // namespace reel::nn
