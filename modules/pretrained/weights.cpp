#include "pretrained/weights.hpp"

#include <algorithm>
#include <set>

#include "layers/checks.hpp"
#include "pretrained/mismatches.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

constexpr Dim block_elements = Dim{1} << 18;

/// One stored tensor: its parts side by side along the last axis.
struct Layout {
  std::string name;
  Shape shape;
  std::vector<std::string> parts{};
  bool is_transposed = false;

  /// Views of the parameters, as they lie in the stored tensor.
  std::vector<Tensor> views(const NamedTensors& parameters) const {
    std::vector<Tensor> views;
    for (const std::string& part : parts) {
      const Tensor x = detach(parameters.at(part));
      views.push_back(is_transposed ? transpose(x) : x);
    }
    return views;
  }
};

/// As in `stored_modules`, the token table is first and the head last.
std::vector<Layout> layouts_of(const ModelFolder& source) {
  std::vector<Layout> layouts;
  for (const StoredModule& module : source.modules) {
    const auto add = [&](const char* suffix, const Shape& shape, bool is_transposed) {
      Layout layout{module.name + suffix, shape, module.parts, is_transposed};
      for (std::string& part : layout.parts) part += suffix;
      layouts.push_back(std::move(layout));
    };
    const Dim outputs = module.shape[0] * std::ssize(module.parts);
    add(".weight", module.is_transposed ? Shape{module.shape[1], outputs} : module.shape,
        module.is_transposed);
    if (module.has_bias) add(".bias", {outputs}, false);
  }
  return layouts;
}

/// Calls `visit(values, view)` for blocks of a stored tensor and the places that they belong in.
void for_each_block(const TensorFile& file, const std::string& name,
                    const std::vector<Tensor>& views, const auto& visit) {
  const Shape& shape = file.shapes().at(name);
  const bool is_matrix = shape.size() == 2;
  const Dim rows = is_matrix ? std::max<Dim>(block_elements / shape[1], 1) : shape[0];
  for (Dim start = 0; start < shape[0]; start += rows) {
    const Dim stop = std::min(start + rows, shape[0]);
    const Tensor block = file.read(name, start, stop);
    require(is_floating(block.dtype()), "'{}' is {}, and weights must be floating", name,
            block.dtype());
    const Tensor values = to_device(cast(block, views[0].dtype()), views[0].device());
    Dim column = 0;
    for (const Tensor& view : views) {
      visit(slice(values, -1, column, column + view.size(-1)),
            is_matrix ? slice(view, 0, start, stop) : view);
      column += view.size(-1);
    }
  }
}

}  // namespace

StoredWeights::StoredWeights(const ModelFolder& source, const std::string& folder)
    : source_(source), folder_(folder) {
  for (const std::string& path : weight_files(folder)) {
    const TensorFile file(path);
    for (const auto& [name, shape] : file.shapes()) {
      if (is_derived(name)) continue;
      const std::string full = full_name(source.architecture.family, name);
      require(places_.emplace(full, Place{file, name}).second, "'{}' holds '{}' twice", folder,
              full);
    }
  }
  check_shapes();
}

void StoredWeights::check_shapes() const {
  const std::vector<Layout> layouts = layouts_of(source_);
  const Layout& table = layouts.front();
  const Layout& head = layouts.back();
  Mismatches mismatches;
  std::set<std::string> wanted;
  for (const Layout& layout : layouts) {
    wanted.insert(layout.name);
    const bool is_stood_in_for =
        source_.architecture.options.tie &&
        (&layout == &head || (&layout == &table && places_.contains(head.name)));
    if (const auto found = places_.find(layout.name); found != places_.end()) {
      const auto& [file, name] = found->second;
      mismatches.compare(name, file.shapes().at(name), layout.shape);
    } else if (!is_stood_in_for) {
      mismatches.add_missing(layout.name);
    }
  }
  for (const auto& [name, place] : places_) {
    if (!wanted.contains(name)) mismatches.add_extra(place.name);
  }
  mismatches.require_none(
      fmt::format("the tensors in '{}' do not fit its {}", folder_, config_file));
}

void StoredWeights::copy_into(const NamedTensors& parameters) const {
  const std::vector<Layout> layouts = layouts_of(source_);
  const std::string& table = layouts.front().name;
  const bool head_is_a_copy = source_.architecture.options.tie && places_.contains(table);
  for (const Layout& layout : layouts) {
    const auto found = places_.find(layout.name);
    if (found == places_.end()) continue;
    const auto take = [&](const Tensor& values, const Tensor& view) {
      if (!head_is_a_copy || &layout != &layouts.back()) return assign(view, values);
      require(
          all(cast(values, DType::f64) == cast(view, DType::f64)).item<bool>(),
          "'{}' and '{}' differ in '{}', but its {} ties them; set tie_word_embeddings to false",
          table, layout.name, folder_, config_file);
    };
    for_each_block(found->second.file, found->second.name, layout.views(parameters), take);
  }
}

NamedTensors as_stored(const ModelFolder& source, const NamedTensors& parameters, DType dtype) {
  std::vector<Layout> layouts = layouts_of(source);
  if (source.architecture.options.tie) layouts.pop_back();
  NamedTensors stored;
  for (const Layout& layout : layouts) {
    const std::vector<Tensor> views = layout.views(parameters);
    stored.add({layout.name, cast(views.size() == 1 ? views[0] : concat(views, -1), dtype)});
  }
  return stored;
}

}  // namespace reel::nn::detail
