#include "pretrained/weights.hpp"

#include <algorithm>
#include <set>

#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "pretrained/folder.hpp"
#include "pretrained/gguf_model.hpp"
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
  for (const std::string& path :
       spec.is_gguf ? std::vector{folder} : weight_files(folder, spec.config)) {
    add_file(path, "", options);
  }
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
  for (const std::string& name : spec.architecture.table_copies) {
    auto place = places_.extract(name);
    if (place && !places_.emplace(spec.token_table().name, place.mapped()).second) {
      table_copies_.push_back(place.mapped());
    }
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
  std::map<std::string, std::string> own_names;
  for (const StoredWeight& weight : spec_.weights) {
    if (spec_.is_gguf) own_names[gguf_name(weight)] = weight.name;
  }
  for (const auto& entry : file.shapes()) {
    if (spec_.is_gguf && is_gguf_setting(entry.first)) continue;
    const std::string full = own_names.contains(entry.first)
                                 ? own_names.at(entry.first)
                                 : spec_.full_name(prefix + entry.first);
    const auto ends = [&](const std::string& ending) { return full.ends_with(ending); };
    if (is_auxiliary_head(entry.first) || std::any_of(derived.begin(), derived.end(), ends)) {
      continue;
    }
    if (std::ranges::any_of(spec_.architecture.zeros, ends)) {
      require(all(cast(file.read(entry.first), DType::f32) == 0).item<bool>(),
              "'{}' in '{}' is not 0, which reel does not support", entry.first, folder_);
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
    if (!wanted.contains(place->first) &&
        (spec_.is_of_a_head(place->first) || spec_.is_idle(place->first))) {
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
  for (const auto& [name, place] : unused_) {
    if (spec_.is_of_a_head(name)) names.push_back(place.name);
  }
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
      const bool is_turned =
          weight.layout == WeightLayout::transposed && !is_stored_transposed(weight, place);
      mismatches.compare(place.name, place.file.shapes().at(place.name),
                         is_turned ? Shape{weight.shape[1], weight.shape[0]} : weight.shape);
    } else if (weight.tied_to.empty() && !(spec_.has_new_head && spec_.is_of_a_head(weight.name))) {
      mismatches.add_missing(spec_.is_gguf ? gguf_name(weight) : weight.name);
    }
  }
  for (const auto& [name, place] : places_) {
    if (!wanted.contains(name)) mismatches.add_extra(place.name);
  }
  mismatches.require_none(fmt::format("the tensors in '{}' do not fit its {}", folder_,
                                      spec_.is_gguf ? "keys" : config_file));
  for (const auto& [name, place] : places_) {
    const DType stored = place.file.dtype(place.name);
    require(is_floating(stored), "'{}' is {}, and weights must be floating", place.name, stored);
  }
}

bool StoredWeights::is_stored_transposed(const StoredWeight& weight, const Place& place) const {
  return weight.layout == WeightLayout::transposed && !spec_.is_gguf &&
         !is_quantized(place.file.dtype(place.name));
}

std::map<std::string, DType> StoredWeights::dtypes_in_memory(
    const PretrainedOptions& options) const {
  const bool quantizes = is_quantized(options.dtype);
  std::map<std::string, DType> dtypes;
  if (quantizes) dtypes = weight_mix(spec_.layer_weights(), options.dtype);
  const bool may_keep = options.dtype == DType::f32 && !options.dequantize;
  for (const StoredWeight& weight : spec_.weights) {
    const auto place = places_.find(weight.name);
    const DType stored =
        place != places_.end() ? place->second.file.dtype(place->second.name) : DType::f32;
    const bool is_kept = may_keep && weight.shape.size() == 2 &&
                         (spec_.is_gguf ? is_storage_only(stored) : is_quantized(stored));
    for (const WeightPart& part : weight.parts) {
      dtypes.emplace(part.name, is_kept     ? stored
                                : quantizes ? DType::f32
                                            : parameter_dtype(part.name, options.dtype));
    }
  }
  return dtypes;
}

DType StoredWeights::dtype() const {
  // A quantized model's table has more bits than its layers, which it is named for.
  std::map<DType, Dim> in_layers;
  for (const StoredWeight& weight : spec_.weights) {
    const auto place = places_.find(weight.name);
    if (place == places_.end() || !weight.is_linear() || weight.parts[0].name == "head.weight")
      continue;
    const DType stored = place->second.file.dtype(place->second.name);
    if (is_quantized(stored)) in_layers[stored] += weight.shape.numel();
  }
  if (!in_layers.empty()) {
    return std::ranges::max_element(in_layers, {}, [](const auto& x) { return x.second; })->first;
  }
  const auto is_smaller = [&](const StoredWeight& a, const StoredWeight& b) {
    return places_.contains(b.name) && a.shape.numel() < b.shape.numel();
  };
  const Place& place =
      places_.at(std::max_element(spec_.weights.begin(), spec_.weights.end(), is_smaller)->name);
  return place.file.dtype(place.name);
}

void StoredWeights::check_ties() const {
  const auto compare = [&](const Place& first, const Place& second) {
    const Shape& shape = first.file.shapes().at(first.name);
    for_each_block(shape, 0, shape[0], [&](Dim start, Dim stop) {
      require(
          second.file.shapes().at(second.name) == shape &&
              same_values(first.file.read(first.name, start, stop),
                          second.file.read(second.name, start, stop)),
          "'{}' and '{}' differ in '{}', but its {} ties them; set tie_word_embeddings to false",
          first.name, second.name, folder_, config_file);
    });
  };
  for (const StoredWeight& weight : spec_.weights) {
    if (weight.tied_to.empty() || !places_.contains(weight.name)) continue;
    compare(places_.at(weight.tied_to), places_.at(weight.name));
  }
  for (const Place& copy : table_copies_) compare(places_.at(spec_.token_table().name), copy);
}

Tensor StoredWeights::fetch(const std::string& parameter, const TensorOptions& options) const {
  const auto found = parameters_.find(parameter);
  if (found == parameters_.end()) return {};
  const StoredWeight& weight = *found->second.first;
  const WeightPart& part = *found->second.second;
  if (!places_.contains(weight.name)) return {};
  const Place& place = places_.at(weight.name);
  const auto read = [&](Dim start, Dim stop) { return place.file.read(place.name, start, stop); };

  if (is_stored_transposed(weight, place)) {
    // The products are quickest on a weight whose rows are its outputs, so this one is copied.
    const DType dtype = is_quantized(options.dtype) ? DType::f32 : options.dtype;
    const Tensor values = zeros({part.stop - part.start, weight.shape[0]}, {dtype, options.device});
    for_each_block(weight.shape, 0, weight.shape[0], [&](Dim start, Dim stop) {
      assign(slice(values, 1, start, stop), cast(weight.part_of(read(start, stop), part), dtype));
    });
    return cast(values, options.dtype);
  }
  Tensor values;
  if (place.mapped && place.file.dtype(place.name) == options.dtype) {
    values = place.mapped->read(place.name, part.start, part.stop);
  } else {
    const Shape& shape = place.file.shapes().at(place.name);
    values = zeros(join({part.stop - part.start}, shape.from(1)), options);
    for_each_block(shape, part.start, part.stop, [&](Dim start, Dim stop) {
      assign(slice(values, 0, start - part.start, stop - part.start),
             cast(read(start, stop), options.dtype));
    });
  }
  return spec_.is_gguf ? from_gguf(spec_, weight, values) : values;
}

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  const DType narrower = wider_of(a.dtype(), b.dtype()) == a.dtype() ? b.dtype() : a.dtype();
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

NamedTensors as_stored(const SavedModel& model) {
  const ModelSpec& spec = model.spec;
  NamedTensors stored;
  for (const StoredWeight& weight : spec.weights) {
    if (!weight.tied_to.empty()) continue;
    Tensor values = model.values_of(weight);
    if (weight.layout == WeightLayout::transposed && !is_quantized(values.dtype())) {
      values = transpose(values);
    }
    if (!weight.alias.empty()) stored.add({weight.alias, values});
    if (weight.alias.empty() || !spec.is_tied()) stored.add({weight.name, values});
  }
  return stored;
}

}  // namespace reel::nn::detail
