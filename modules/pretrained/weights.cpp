#include "pretrained/weights.hpp"

#include <algorithm>
#include <set>

#include "layers/checks.hpp"
#include "pretrained/folder.hpp"
#include "pretrained/mismatches.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/logic.hpp"
#include "reel/ops/reductions.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

/// Calls `visit(start, stop)` for blocks of the rows from `first` up to `last` of such a tensor.
void for_each_block(const Shape& shape, Dim first, Dim last, const auto& visit) {
  constexpr Dim block_elements = Dim{1} << 18;
  const Dim rows = std::max<Dim>(block_elements / shape.from(1).numel(), 1);
  for (Dim start = first; start < last; start += rows) visit(start, std::min(start + rows, last));
}

/// TRL's value head and GPT-2's multiple-choice head lie beside the language model, and do not
/// change its logits.
bool is_auxiliary_head(const std::string& name) {
  return name.starts_with("v_head.") || name.starts_with("multiple_choice_head.");
}

}  // namespace

StoredWeights::StoredWeights(const ModelSpec& spec, const std::string& folder,
                             const LoadOptions& options)
    : spec_(spec), folder_(folder) {
  for (const std::string& path : weight_files(folder, spec.config)) add_file(path, "", options);
  for (const auto& [name, path] : spec.architecture.subfolders) {
    for (const std::string& file : weight_files(path, Settings::read(file_in(path, config_file)))) {
      add_file(file, name + "/", options);
    }
  }
  for (const StoredWeight& weight : spec.weights) {
    for (const WeightPart& part : weight.parts) parameters_[part.name] = {&weight, &part};
    if (auto place = places_.extract(weight.alias)) places_.emplace(weight.name, place.mapped());
    // A tied weight may be stored under its second name alone.
    if (weight.tied_to.empty() || places_.contains(weight.tied_to)) continue;
    if (auto place = places_.extract(weight.name)) places_.emplace(weight.tied_to, place.mapped());
  }
  set_aside_other_heads();
  check_shapes();
}

void StoredWeights::add_file(const std::string& path, const std::string& prefix,
                             const LoadOptions& options) {
  // Pages that are only converted would stay in the process's memory if they were mapped.
  const TensorFile file(path,
                        {.device = options.device, .verify = options.verify, .widen_f16 = false});
  std::optional<TensorFile> mapped;
  if (options.map) {
    mapped.emplace(
        path,
        LoadOptions{.device = options.device, .verify = false, .map = true, .widen_f16 = false});
  }
  const std::vector<std::string>& derived = spec_.architecture.derived;
  for (const auto& entry : file.shapes()) {
    const std::string full = spec_.full_name(prefix + entry.first);
    const auto ends = [&](const std::string& ending) { return full.ends_with(ending); };
    if (is_auxiliary_head(entry.first) || std::any_of(derived.begin(), derived.end(), ends)) {
      continue;
    }
    require(places_.emplace(full, Place{file, mapped, entry.first}).second, "'{}' holds '{}' twice",
            folder_, full);
  }
}

void StoredWeights::set_aside_other_heads() {
  std::set<std::string> wanted;
  for (const StoredWeight& weight : spec_.weights) {
    // Old logits would stand for other labels, even if there were as many.
    const bool is_logits = weight.parts[0].name.starts_with("task_head.output.");
    if (!is_logits || !spec_.has_new_head) wanted.insert(weight.name);
  }
  for (auto at = places_.begin(); at != places_.end();) {
    const auto place = at++;
    if (!wanted.contains(place->first) && spec_.is_of_a_head(place->first)) {
      unused_.insert(places_.extract(place));
    }
  }
}

std::vector<std::string> StoredWeights::lacking() const {
  std::vector<std::string> names;
  for (const StoredWeight& weight : spec_.weights) {
    if (!weight.tied_to.empty() || places_.contains(weight.name)) continue;
    for (const WeightPart& part : weight.parts) names.push_back(part.name);
  }
  return names;
}

std::vector<std::string> StoredWeights::unused() const {
  std::vector<std::string> names;
  names.reserve(unused_.size());
  for (const auto& entry : unused_) names.push_back(entry.second.name);
  return names;
}

NamedTensors StoredWeights::read_idle() const {
  NamedTensors tensors;
  for (const auto& [name, place] : unused_) {
    if (spec_.is_idle(name)) tensors.add({name, place.file.read(place.name)});
  }
  return tensors;
}

void StoredWeights::check_shapes() const {
  Mismatches mismatches;
  std::set<std::string> wanted;
  for (const StoredWeight& weight : spec_.weights) {
    wanted.insert(weight.name);
    if (const auto found = places_.find(weight.name); found != places_.end()) {
      const Place& place = found->second;
      mismatches.compare(place.name, place.file.shapes().at(place.name), weight.shape);
    } else if (weight.tied_to.empty() && !(spec_.has_new_head && spec_.is_of_a_head(weight.name))) {
      mismatches.add_missing(weight.name);
    }
  }
  for (const auto& [name, place] : places_) {
    if (!wanted.contains(name)) mismatches.add_extra(place.name);
  }
  mismatches.require_none(
      fmt::format("the tensors in '{}' do not fit its {}", folder_, config_file));
  for (const auto& [name, place] : places_) {
    const DType stored = place.file.dtype(place.name);
    require(is_floating(stored), "'{}' is {}, and weights must be floating", place.name, stored);
  }
}

DType StoredWeights::dtype() const {
  const auto is_smaller = [&](const StoredWeight& a, const StoredWeight& b) {
    return places_.contains(b.name) && a.shape.numel() < b.shape.numel();
  };
  const Place& place =
      places_.at(std::max_element(spec_.weights.begin(), spec_.weights.end(), is_smaller)->name);
  return place.file.dtype(place.name);
}

void StoredWeights::check_ties() const {
  for (const StoredWeight& weight : spec_.weights) {
    if (weight.tied_to.empty() || !places_.contains(weight.name)) continue;
    const Place& first = places_.at(weight.tied_to);
    const Place& second = places_.at(weight.name);
    for_each_block(weight.shape, 0, weight.shape[0], [&](Dim start, Dim stop) {
      require(
          same_values(first.file.read(first.name, start, stop),
                      second.file.read(second.name, start, stop)),
          "'{}' and '{}' differ in '{}', but its {} ties them; set tie_word_embeddings to false",
          weight.tied_to, weight.name, folder_, config_file);
    });
  }
}

Tensor StoredWeights::fetch(const std::string& parameter, const TensorOptions& options) const {
  const auto found = parameters_.find(parameter);
  if (found == parameters_.end()) return {};
  const StoredWeight& weight = *found->second.first;
  const WeightPart& part = *found->second.second;
  if (!places_.contains(weight.name)) return {};
  const Place& place = places_.at(weight.name);
  const auto read = [&](Dim start, Dim stop) { return place.file.read(place.name, start, stop); };

  if (weight.layout == WeightLayout::transposed) {
    // The products are quickest on a weight whose rows are its outputs, so this one is copied.
    Tensor values = zeros({part.stop - part.start, weight.shape[0]}, options);
    for_each_block(weight.shape, 0, weight.shape[0], [&](Dim start, Dim stop) {
      assign(slice(values, 1, start, stop),
             cast(weight.part_of(read(start, stop), part), options.dtype));
    });
    return values;
  }
  if (place.mapped && place.file.dtype(place.name) == options.dtype) {
    return place.mapped->read(place.name, part.start, part.stop);
  }
  Tensor values = zeros(join({part.stop - part.start}, weight.shape.from(1)), options);
  for_each_block(weight.shape, part.start, part.stop, [&](Dim start, Dim stop) {
    assign(slice(values, 0, start - part.start, stop - part.start),
           cast(read(start, stop), options.dtype));
  });
  return values;
}

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  const DType narrower = size_of(a.dtype()) < size_of(b.dtype()) ? a.dtype() : b.dtype();
  bool is_same = true;
  for_each_block(a.shape(), 0, a.size(0), [&](Dim start, Dim stop) {
    const auto block_of = [&](const Tensor& x) {
      const Tensor block = to_device(slice(detach(x), 0, start, stop), a.device());
      return cast(cast(block, narrower), compute_dtype(narrower));
    };
    is_same = is_same && all(block_of(a) == block_of(b)).item<bool>();
  });
  return is_same;
}

NamedTensors as_stored(const ModelSpec& spec, const NamedTensors& parameters, DType dtype) {
  NamedTensors stored;
  for (const StoredWeight& weight : spec.weights) {
    if (!weight.tied_to.empty()) continue;
    const Tensor values = cast(weight.joined(parameters), dtype);
    if (!weight.alias.empty()) stored.add({weight.alias, values});
    if (weight.alias.empty() || !spec.is_tied()) stored.add({weight.name, values});
  }
  return stored;
}

}  // namespace reel::nn::detail
