#include "reel/nn/pretrained.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "pretrained/export.hpp"
#include "pretrained/fitting.hpp"
#include "pretrained/generation_config.hpp"
#include "pretrained/peft.hpp"
#include "pretrained/weights.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel::nn {

using namespace detail;

namespace detail {

/// A skeleton with its weights, and the spec that it was built by.
struct BuiltModel {
  ModelSpec spec;
  Skeleton skeleton;
};

/// What became of the stored tensors.
struct LoadReport {
  DType stored_dtype = DType::f32;
  std::vector<std::string> new_parameters{};
  std::vector<std::string> unused_tensors{};
};

}  // namespace detail

namespace {

/// Only the `fresh` parameters may be missing from the source.
BuiltModel build_model(ModelSpec spec, const PretrainedOptions& options, ParameterSource source,
                       const std::vector<std::string>& fresh = {}) {
  const Scope root = Scope::root({.seed = options.seed,
                                  .dtype = options.dtype,
                                  .device = options.device,
                                  .source = std::move(source)});
  Skeleton skeleton(root, spec.architecture.skeleton, options.checkpoint);
  for (const NamedTensor& lacking : root.end_source()) {
    require(std::ranges::count(fresh, lacking.name) > 0, "the family {} has no name for '{}'",
            spec.family, lacking.name);
  }
  return {std::move(spec), std::move(skeleton)};
}

LoadReport report_of(const StoredWeights& weights) {
  return {weights.dtype(), weights.lacking(), weights.unused()};
}

/// The folders whose tokenizer's files count.
ModelFolders for_tokenizer(ModelFolders folders, const PretrainedOptions& options) {
  if (options.v1_rules) folders.adapter.clear();
  return folders;
}

PretrainedInfo info_of(const ModelSpec& spec, const ModelFolders& folders,
                       const PretrainedOptions& options, const LoadReport& report) {
  Dim parameters = 0;
  for (const StoredWeight& weight : spec.weights) {
    if (weight.tied_to.empty()) parameters += weight.shape.numel();
  }
  PretrainedInfo info{.family = spec.family,
                      .folder = folders.model,
                      .adapter_folder = folders.adapter,
                      .tokenizer_folder = tokenizer_folder(for_tokenizer(folders, options)),
                      .context_length = spec.architecture.context_length,
                      .parameters = parameters,
                      .stored_dtype = report.stored_dtype,
                      .text = spec.architecture.text,
                      .new_parameters = report.new_parameters,
                      .unused_tensors = report.unused_tensors};
  describe(spec.architecture.skeleton, info);
  return info;
}

/// Whether the model in `folder` has these weights, but for rounding.
bool holds_weights_of(const std::string& folder, const BuiltModel& built) {
  try {
    const ModelSpec spec = ModelSpec::read(
        {folder, ""}, {.v1_rules = built.spec.v1_rules, .head = built.spec.architecture.head});
    const StoredWeights weights(spec, folder, {.verify = false});
    for (const NamedTensor& entry : built.skeleton.module().parameters()) {
      if (is_in_task_head(entry.name)) continue;
      const Tensor stored = weights.fetch(entry.name, {weights.dtype()});
      if (stored.defined() && !same_values(stored, entry.tensor)) return false;
    }
    return spec.family == built.spec.family && spec.weights.size() == built.spec.weights.size();
  } catch (const Error&) {
    return false;
  }
}

/// Every name of `parameters` by itself, so that a tie can come apart, with `newer` in their place.
NamedTensors with_replaced(const NamedTensors& parameters, NamedTensors newer) {
  for (NamedTensor entry : parameters) {
    entry.aliases.push_back(entry.name);
    for (const std::string& name : entry.aliases) {
      if (!newer.contains(name)) newer.add({name, entry.tensor});
    }
  }
  return newer;
}

bool has_adapters(const Module& model) { return !model.parameters().matching("*.lora.a").empty(); }

}  // namespace

struct Pretrained::State {
  /// For a model of one's own, which has no folder.
  static std::shared_ptr<State> of(const Module& model, const SkeletonOptions& skeleton,
                                   const FamilyOptions& family) {
    require(!has_adapters(model), "the model has adapters; merge them first");
    const ModelSpec spec = fitting_spec(skeleton, family);
    const NamedTensors own = model.parameters();
    const Tensor& table = own.at("tokens.weight");
    const PretrainedOptions options{.dtype = table.dtype(), .device = table.device()};
    const auto fetch = [&](const std::string& path, const Shape& shape) {
      if (own.contains(path)) return own.at(path);
      return path.ends_with(".bias") ? zeros(shape, model.scope().options()) : Tensor();
    };
    return std::make_shared<State>(
        State{"",
              options,
              {options.dtype},
              spec.config,
              std::make_unique<BuiltModel>(build_model(spec, options, fetch))});
  }

  ModelFolders folders() const {
    // Of several adapters, the newest with a tokenizer gives that.
    for (auto at = adapter_folders.rbegin(); at != adapter_folders.rend(); ++at) {
      if (Tokenizer::exists(*at)) return {folder, *at};
    }
    return {folder, adapter_folders.empty() ? "" : adapter_folders.back()};
  }

  /// The model without the weights that an adapter replaces whole.
  const BuiltModel& base() const { return set_aside ? *set_aside : *current; }

  /// The folders that a save copies from. An adapter with nothing to copy may be gone by then.
  ModelFolders export_source() const {
    ModelFolders source = for_tokenizer(folders(), options);
    if (!folders_with_tokenizer_files.contains(source.adapter)) source.adapter.clear();
    return source;
  }

  Export plan_model(const std::string& to) const {
    return Export::of_model(to, export_source(), current->spec);
  }

  Export plan_adapter(const std::string& to) const {
    Export plan = Export::of_adapter(to, export_source(), current->spec);
    std::error_code error;
    require(
        !holds_model(to) || std::filesystem::equivalent(to, folder, error) ||
            holds_weights_of(to, base()),
        "'{}' holds another model, which transformers would add the adapter to; use another folder",
        to);
    return plan;
  }

  std::string folder;
  PretrainedOptions options;
  LoadReport report;
  /// This is config.json again, if there is no generation_config.json.
  Settings generation;
  /// The model keeps its address, even through an assignment, as callers refer to it.
  std::unique_ptr<BuiltModel> current;
  /// The tensors that a save writes as they were read.
  NamedTensors idle{};
  /// The model as it was, while an adapter with whole weights is on a rebuilt one.
  std::optional<BuiltModel> set_aside{};
  /// The folders of the loaded adapters that are in use or have been merged.
  std::vector<std::string> adapter_folders{};
  /// Those that had a tokenizer's files when they were loaded.
  std::set<std::string> folders_with_tokenizer_files{};
};

Pretrained::Pretrained(std::shared_ptr<State> state) : state_(std::move(state)) {}

Pretrained& Pretrained::operator=(Pretrained&& other) noexcept {
  if (this == &other) return *this;
  if (state_ && other.state_) {
    // The new model takes the old one's place in memory, so a reference to `model()` stays good.
    std::swap(*state_->current, *other.state_->current);
    std::swap(state_->current, other.state_->current);
  }
  state_ = std::move(other.state_);
  return *this;
}

Pretrained::State& Pretrained::state() const {
  require(state_ != nullptr, "the Pretrained has been moved from");
  return *state_;
}

Pretrained Pretrained::load(const std::string& folder, const PretrainedOptions& options,
                            Where where) {
  const Frame frame("Pretrained::load", where);
  const ModelFolders folders = locate(folder, options);
  const ModelSpec spec = ModelSpec::read(folders, options);
  const Settings generation = folder_has(folders.model, generation_file)
                                  ? Settings::read(file_in(folders.model, generation_file))
                                  : spec.config;
  const StoredWeights weights(spec, folders.model, {.device = options.device, .map = options.map});
  weights.check_ties();
  const auto fetch = [&](const std::string& path, const Shape& /*shape*/) {
    return weights.fetch(path, {parameter_dtype(path, options.dtype), options.device});
  };
  auto built = std::make_unique<BuiltModel>(build_model(spec, options, fetch, weights.lacking()));
  Pretrained loaded(
      std::make_shared<State>(State{folders.model, options, report_of(weights), generation,
                                    std::move(built), weights.read_idle()}));
  // A malformed list of end tokens is refused now, and not when it is first asked for.
  end_tokens_of(generation);
  if (!folders.adapter.empty()) {
    Lora lora = loaded.load_adapter(folders.adapter);
    std::erase_if(loaded.state().report.new_parameters,
                  [&](const std::string& name) { return lora.extras_->stored.contains(name); });
    Lora::give_to(loaded.model<Module>(), std::move(lora));
    if (!is_storage_only(options.dtype)) loaded.model<Module>().unfreeze();
  }
  return loaded;
}

PretrainedInfo Pretrained::inspect(const std::string& folder, const PretrainedOptions& options,
                                   Where where) {
  const Frame frame("Pretrained::inspect", where);
  const ModelFolders folders = locate(folder, options);
  const ModelSpec spec = ModelSpec::read(folders, options);
  const StoredWeights weights(spec, folders.model, {.verify = false});
  return info_of(spec, folders, options, report_of(weights));
}

std::string Pretrained::find_tokenizer(const std::string& folder, const PretrainedOptions& options,
                                       Where where) {
  const Frame frame("Pretrained::find_tokenizer", where);
  std::error_code error;
  if (std::filesystem::is_regular_file(folder, error) && !is_model_file(folder)) return folder;
  std::string nearest = absolute_folder(options.adapter.empty() ? folder : options.adapter);
  if (!options.v1_rules && Tokenizer::exists(nearest)) return nearest;
  return tokenizer_folder(for_tokenizer(locate(folder, options), options));
}

Pretrained Pretrained::of(const LanguageModel& model, const FamilyOptions& options, Where where) {
  const Frame frame("Pretrained::of", where);
  return Pretrained(State::of(model, model.options(), options));
}

Pretrained Pretrained::of(const TextEncoder& model, const FamilyOptions& options, Where where) {
  const Frame frame("Pretrained::of", where);
  return Pretrained(State::of(model, model.options(), options));
}

Module& Pretrained::model_as(const std::type_info& skeleton, Where where) const {
  const Frame frame("Pretrained::model", where);
  Skeleton& own = state().current->skeleton;
  own.require_type(skeleton);
  return own.module();
}

PretrainedInfo Pretrained::info(Where where) const {
  const Frame frame("Pretrained::info", where);
  const State& s = state();
  return info_of(s.current->spec, s.folders(), s.options, s.report);
}

Dim Pretrained::context_length() const { return state().current->spec.architecture.context_length; }

std::vector<Dim> Pretrained::end_tokens() const {
  const State& s = state();
  std::vector<Dim> tokens =
      s.generation.has("eos_token_id") ? end_tokens_of(s.generation) : s.current->spec.end_tokens;
  // A model with a small vocabulary may keep its class's default, which it can never produce.
  std::erase_if(tokens, [&](Dim token) { return token >= s.current->spec.vocab(); });
  return tokens;
}

GenerateOptions Pretrained::greedy_options(Where where) const {
  const Frame frame("Pretrained::greedy_options", where);
  GenerateOptions options = greedy_options_of(state().generation);
  options.end_tokens = end_tokens();
  options.context_length = context_length();
  return options;
}

GenerateOptions Pretrained::generate_options(Where where) const {
  const Frame frame("Pretrained::generate_options", where);
  GenerateOptions options = greedy_options();
  options.sampling = sampling_options_of(state().generation);
  return options;
}

void Pretrained::save(const std::string& folder, const ExportOptions& options, Where where) const {
  const Frame frame("Pretrained::save", where);
  const State& s = state();
  const std::optional<Lora>* own = Lora::held_by(model<Module>());
  require(own != nullptr || !has_adapters(model<Module>()),
          "the model has adapters; merge them first, or call save_adapter");
  const DType dtype = options.dtype.value_or(s.options.dtype);
  require(torch_name(dtype) != nullptr,
          "weights are saved as floating, in f32, f64, bf16 or f16, not {}", dtype);
  Export plan = s.plan_model(folder);

  const NamedTensors merged = own != nullptr ? (*own)->merged_weights(dtype) : NamedTensors();
  const ModelSpec& now = s.current->spec;
  const ModelSpec spec =
      now.with_table(now.vocab(), now.is_tied() && !merged.contains("head.weight"));
  NamedTensors stored = as_stored(spec, with_replaced(model<Module>().parameters(), merged), dtype);
  for (const NamedTensor& entry : s.idle) stored.add({entry.name, cast(entry.tensor, dtype)});
  plan.commit(stored, exported_config(spec.config, dtype));
}

void Pretrained::save_adapter(const Lora& lora, const std::string& folder, Where where) const {
  const Frame frame("Pretrained::save_adapter", where);
  const State& s = state();
  const NamedTensors parameters = model<Module>().parameters();
  require(!lora.parameters().empty(), "the adapters have been merged, so save the model instead");
  for (const NamedTensor& entry : lora.parameters()) {
    require(parameters.contains(entry.name) && parameters.at(entry.name).is(entry.tensor),
            "the adapters were not made on this model()");
  }
  require(!s.folder.empty(),
          "an adapter names its base model's folder, so save and load that first");
  for (const std::string& name : s.report.new_parameters) {
    // A bias starts at 0 wherever the adapter is loaded.
    require(name.ends_with(".bias") || lora.parameters().contains(name),
            "'{}' is new and is no part of the adapter; save the model with its head first", name);
  }
  const AdapterFiles files = adapter_files(s.current->spec, lora, lora.extras_.get(), s.folder);
  s.plan_adapter(folder).commit(files.tensors, files.config, files.metadata);
}

std::vector<std::string> Pretrained::check_save(const std::string& folder, Where where) const {
  const Frame frame("Pretrained::save", where);
  return state().plan_model(folder).displaced();
}

std::vector<std::string> Pretrained::check_save_adapter(const std::string& folder,
                                                        Where where) const {
  const Frame frame("Pretrained::save_adapter", where);
  return state().plan_adapter(folder).displaced();
}

Lora Pretrained::load_adapter(const std::string& folder, Where where) {
  const Frame frame("Pretrained::load_adapter", where);
  State& s = state();
  const std::string path = absolute_folder(folder);
  std::optional<Lora>* own = Lora::held_by(model<Module>());
  const BuiltModel& base = own != nullptr ? s.base() : *s.current;
  StoredAdapter stored = read_adapter(base.spec, base.skeleton.module().parameters(), path);
  const bool rebuilds = !stored.whole.empty();
  require(!rebuilds || own != nullptr || (!s.set_aside && !has_adapters(model<Module>())),
          "the adapter in '{}' replaces whole weights, and the model has an adapter already",
          folder);
  if (has_tokenizer_files(path)) s.folders_with_tokenizer_files.insert(path);
  Lora::drop_held_by(model<Module>());

  // The new model shares the memory of every weight that the adapter leaves alone.
  std::optional<BuiltModel> rebuilt;
  if (rebuilds) {
    rebuilt = build_model(std::move(stored.spec), s.options,
                          fetch_from(with_replaced(model<Module>().parameters(), stored.whole)));
  }
  const Module& adapted = rebuilds ? rebuilt->skeleton.module() : model<Module>();
  Lora lora(stored.dropout);
  lora.attach(adapted.scope(), stored.layers);
  if (!lora.extras_) lora.extras_ = std::make_shared<AdapterExtras>();
  const NamedTensors parameters = adapted.parameters();
  for (const NamedTensor& entry : stored.whole) {
    lora.extras_->stored.insert(entry.name);
    if (lora.extras_->whole.contains(entry.name)) continue;
    lora.extras_->whole.add({entry.name, parameters.at(entry.name)});
  }
  lora.extras_->trained.merge(stored.trained);
  for (const NamedTensor& entry : lora.parameters()) unfreeze(entry.tensor);

  std::function on_end = [weak = std::weak_ptr(state_), path, rebuilds](bool is_merged) {
    const std::shared_ptr<State> alive = weak.lock();
    if (!alive) return;
    std::vector<std::string>& folders = alive->adapter_folders;
    if (!is_merged) folders.erase(std::find(folders.rbegin(), folders.rend(), path).base() - 1);
    if (rebuilds && !is_merged) std::swap(*alive->current, *alive->set_aside);
    if (rebuilds) alive->set_aside.reset();
  };
  s.adapter_folders.push_back(path);
  lora.extras_->on_end = std::move(on_end);
  if (rebuilds) s.set_aside = std::exchange(*s.current, std::move(*rebuilt));
  return lora;
}

std::optional<Lora> Pretrained::take_adapter(Where where) {
  const Frame frame("Pretrained::take_adapter", where);
  std::optional<Lora>* own = Lora::held_by(model<Module>());
  if (own == nullptr) return std::nullopt;
  for (const NamedTensor& entry : model<Module>().parameters().without((*own)->parameters()))
    freeze(entry.tensor);
  return std::exchange(*own, std::nullopt);
}

}  // namespace reel::nn
