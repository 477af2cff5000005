#include "reel/nn/pretrained.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "pretrained/export.hpp"
#include "pretrained/generation_config.hpp"
#include "pretrained/peft.hpp"
#include "pretrained/weights.hpp"
#include "reel/autograd.hpp"

namespace reel::nn {

using namespace detail;

namespace detail {

/// A skeleton with its weights, and the spec that it was built by.
struct BuiltModel {
  ModelSpec spec;
  LanguageModel model;
};

}  // namespace detail

namespace {

BuiltModel build_model(ModelSpec spec, const PretrainedOptions& options, ParameterSource source) {
  LanguageModelOptions skeleton = spec.architecture.skeleton;
  skeleton.decoder.checkpoint = options.checkpoint;
  const Scope root = Scope::root({.seed = options.seed,
                                  .dtype = options.dtype,
                                  .device = options.device,
                                  .source = std::move(source)});
  LanguageModel model(root, skeleton);
  for (const NamedTensor& lacking : root.end_source()) {
    refuse("the family {} has no name for '{}'", spec.family, lacking.name);
  }
  return {std::move(spec), std::move(model)};
}

ModelSpec spec_in(const std::string& folder, const PretrainedOptions& options) {
  require_config(folder);
  return {Settings::read(file_in(folder, config_file)), options.v1_rules};
}

/// The folders whose tokenizer's files count.
ModelFolders for_tokenizer(ModelFolders folders, const PretrainedOptions& options) {
  if (options.v1_rules) folders.adapter.clear();
  return folders;
}

PretrainedInfo info_of(const ModelSpec& spec, const ModelFolders& folders,
                       const PretrainedOptions& options, DType stored_dtype) {
  Dim parameters = 0;
  for (const StoredWeight& weight : spec.weights) {
    if (weight.tied_to.empty()) parameters += weight.shape.numel();
  }
  return {.family = spec.family,
          .folder = folders.model,
          .adapter_folder = folders.adapter,
          .tokenizer_folder = tokenizer_folder(for_tokenizer(folders, options)),
          .options = spec.architecture.skeleton,
          .context_length = spec.architecture.context_length,
          .parameters = parameters,
          .stored_dtype = stored_dtype};
}

/// Whether the model in `folder` has these weights, but for rounding.
bool holds_weights_of(const std::string& folder, const BuiltModel& built) {
  try {
    const ModelSpec spec(Settings::read(file_in(folder, config_file)), built.spec.v1_rules);
    const StoredWeights weights(spec, folder, {.verify = false});
    for (const NamedTensor& entry : built.model.parameters()) {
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

bool has_adapters(const LanguageModel& model) {
  return !model.parameters().matching("*.lora.a").empty();
}

}  // namespace

struct Pretrained::State {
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
    return Export::of_model(to, export_source(), current->spec.config);
  }

  Export plan_adapter(const std::string& to) const {
    Export plan = Export::of_adapter(to, export_source());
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
  DType stored_dtype;
  /// This is config.json again, if there is no generation_config.json.
  Settings generation;
  /// The model keeps its address, even through an assignment, as callers refer to it.
  std::unique_ptr<BuiltModel> current;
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
  const ModelSpec spec = spec_in(folders.model, options);
  const Settings generation = folder_has(folders.model, generation_file)
                                  ? Settings::read(file_in(folders.model, generation_file))
                                  : spec.config;
  const StoredWeights weights(spec, folders.model, {.device = options.device, .map = options.map});
  weights.check_ties();
  const auto fetch = [&](const std::string& path, const Shape& /*shape*/) {
    return weights.fetch(path, {options.dtype, options.device});
  };
  auto built = std::make_unique<BuiltModel>(build_model(spec, options, fetch));
  Pretrained loaded(std::make_shared<State>(
      State{folders.model, options, weights.dtype(), generation, std::move(built)}));
  // A malformed list of end tokens is refused now, and not when it is first asked for.
  end_tokens_of(generation);
  if (!folders.adapter.empty()) {
    Lora lora = loaded.load_adapter(folders.adapter);
    Lora::give_to(loaded.model(), std::move(lora));
    if (!is_storage_only(options.dtype)) loaded.model().unfreeze();
  }
  return loaded;
}

PretrainedInfo Pretrained::inspect(const std::string& folder, const PretrainedOptions& options,
                                   Where where) {
  const Frame frame("Pretrained::inspect", where);
  const ModelFolders folders = locate(folder, options);
  const ModelSpec spec = spec_in(folders.model, options);
  const StoredWeights weights(spec, folders.model, {.verify = false});
  return info_of(spec, folders, options, weights.dtype());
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

Module& Pretrained::model_as(const std::type_info& /*skeleton*/, Where /*where*/) const {
  return state().current->model;
}

PretrainedInfo Pretrained::info(Where where) const {
  const Frame frame("Pretrained::info", where);
  const State& s = state();
  return info_of(s.current->spec, s.folders(), s.options, s.stored_dtype);
}

Dim Pretrained::context_length() const { return state().current->spec.architecture.context_length; }

std::vector<Dim> Pretrained::end_tokens() const {
  const State& s = state();
  std::vector<Dim> tokens =
      s.generation.has("eos_token_id") ? end_tokens_of(s.generation) : s.current->spec.end_tokens;
  // A model with a small vocabulary may keep its class's default, which it can never produce.
  std::erase_if(tokens,
                [&](Dim token) { return token >= s.current->spec.architecture.skeleton.vocab; });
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
  const std::optional<Lora>* own = Lora::held_by(model());
  require(own != nullptr || !has_adapters(model()),
          "the model has adapters; merge them first, or call save_adapter");
  const DType dtype = options.dtype.value_or(s.options.dtype);
  require(torch_name(dtype) != nullptr,
          "weights are saved as floating, in f32, f64, bf16 or f16, not {}", dtype);
  Export plan = s.plan_model(folder);

  const NamedTensors merged = own != nullptr ? (*own)->merged_weights(dtype) : NamedTensors();
  const LanguageModelOptions& skeleton = s.current->spec.architecture.skeleton;
  const ModelSpec spec =
      s.current->spec.with_table(skeleton.vocab, skeleton.tie && !merged.contains("head.weight"));
  plan.commit(as_stored(spec, with_replaced(model().parameters(), merged), dtype),
              exported_config(spec.config, dtype));
}

void Pretrained::save_adapter(const Lora& lora, const std::string& folder, Where where) const {
  const Frame frame("Pretrained::save_adapter", where);
  const State& s = state();
  const NamedTensors parameters = model().parameters();
  require(!lora.parameters().empty(), "the adapters have been merged, so save the model instead");
  for (const NamedTensor& entry : lora.parameters()) {
    require(parameters.contains(entry.name) && parameters.at(entry.name).is(entry.tensor),
            "the adapters were not made on this model()");
  }
  const AdapterFiles files = adapter_files(s.current->spec, lora, lora.extras_.get(), s.folder);
  s.plan_adapter(folder).commit(files.tensors, files.config);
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
  std::optional<Lora>* own = Lora::held_by(model());
  const BuiltModel& base = own != nullptr ? s.base() : *s.current;
  StoredAdapter stored = read_adapter(base.spec, base.model.parameters(), path);
  const bool rebuilds = !stored.whole.empty();
  require(!rebuilds || own != nullptr || (!s.set_aside && !has_adapters(model())),
          "the adapter in '{}' replaces whole weights, and the model has an adapter already",
          folder);
  if (has_tokenizer_files(path)) s.folders_with_tokenizer_files.insert(path);
  Lora::drop_held_by(model());

  // The new model shares the memory of every weight that the adapter leaves alone.
  std::optional<BuiltModel> rebuilt;
  if (rebuilds) {
    rebuilt = build_model(std::move(stored.spec), s.options,
                          fetch_from(with_replaced(model().parameters(), stored.whole)));
  }
  const LanguageModel& adapted = rebuilds ? rebuilt->model : model();
  Lora lora(stored.dropout);
  lora.attach(adapted.scope(), stored.layers);
  lora.extras_ = std::make_shared<AdapterExtras>();
  const NamedTensors parameters = adapted.parameters();
  for (const NamedTensor& entry : stored.whole) {
    lora.extras_->whole.add({entry.name, parameters.at(entry.name)});
  }
  lora.extras_->trained = std::move(stored.trained);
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
  std::optional<Lora>* own = Lora::held_by(model());
  if (own == nullptr) return std::nullopt;
  for (const NamedTensor& entry : model().parameters().without((*own)->parameters()))
    freeze(entry.tensor);
  return std::exchange(*own, std::nullopt);
}

}  // namespace reel::nn
