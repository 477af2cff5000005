#include "reel/nn/pretrained.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "io/gguf.hpp"
#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "pretrained/fitting.hpp"
#include "pretrained/generation_config.hpp"
#include "pretrained/peft.hpp"
#include "pretrained/state.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"

namespace reel::nn {

using namespace detail;

namespace {

DType root_dtype(const PretrainedOptions& options) {
  return is_quantized(options.dtype) ? DType::f32 : options.dtype;
}

/// Only the `fresh` parameters may be missing from the source.
BuiltModel build_model(ModelSpec spec, const PretrainedOptions& options, ParameterSource source,
                       const std::vector<std::string>& fresh = {}) {
  const Scope root = Scope::root({.seed = options.seed,
                                  .dtype = root_dtype(options),
                                  .device = options.device,
                                  .source = std::move(source),
                                  .keep_narrow = true});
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

PretrainedInfo info_of(const ModelSpec& spec, const ModelFolders& folders, const LoadReport& report,
                       const std::function<DType(const std::string&)>& dtype_of) {
  Dim parameters = 0;
  Dim bytes = 0;
  for (const StoredWeight& weight : spec.weights) {
    if (!weight.tied_to.empty()) continue;
    parameters += weight.shape.numel();
    for (const WeightPart& part : weight.parts) {
      bytes += size_of(dtype_of(part.name), weight.row_length() * (part.stop - part.start));
    }
  }
  PretrainedInfo info{.family = spec.family,
                      .folder = folders.model,
                      .adapter_folder = folders.adapter,
                      .context_length = spec.architecture.context_length,
                      .text = spec.architecture.text,
                      .parameters = parameters,
                      .weight_bytes = bytes,
                      .stored_dtype = report.stored_dtype,
                      .new_parameters = report.new_parameters,
                      .unused_tensors = report.unused_tensors};
  describe(spec.architecture.skeleton, info);
  return info;
}

}  // namespace

std::shared_ptr<Pretrained::State> Pretrained::State::of(const Module& model,
                                                         const SkeletonOptions& skeleton,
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
  const std::string& source =
      spec.architecture.files.contains(generation_file) ? folders.adapter : folders.model;
  const Settings generation = folder_has(source, generation_file)
                                  ? Settings::read(file_in(source, generation_file))
                                  : spec.config;
  const StoredWeights weights(spec, folders.model, {.device = options.device, .map = options.map});
  weights.check_ties();
  const std::map<std::string, DType> dtypes = weights.dtypes_in_memory(options);
  const auto fetch = [&](const std::string& path, const Shape& /*shape*/) {
    return dtypes.contains(path) ? weights.fetch(path, {dtypes.at(path), options.device})
                                 : Tensor();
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
    for (const NamedTensor& entry : loaded.model<Module>().parameters()) {
      if (!is_storage_only(root_dtype(options)) && !is_storage_only(entry.tensor.dtype())) {
        unfreeze(entry.tensor);
      }
    }
  }
  return loaded;
}

PretrainedInfo Pretrained::inspect(const std::string& folder, const PretrainedOptions& options,
                                   Where where) {
  const Frame frame("Pretrained::inspect", where);
  const ModelFolders folders = locate(folder, options);
  const ModelSpec spec = ModelSpec::read(folders, options);
  const StoredWeights weights(spec, folders.model, {.verify = false});
  const std::map<std::string, DType> dtypes = weights.dtypes_in_memory(options);
  return info_of(spec, folders, report_of(weights),
                 [&](const std::string& name) { return dtypes.at(name); });
}

std::string Pretrained::find_tokenizer(const std::string& folder, const PretrainedOptions& options,
                                       Where where) {
  const Frame frame("Pretrained::find_tokenizer", where);
  std::error_code error;
  const bool is_model = is_model_file(folder) || reel::detail::is_gguf_file(folder);
  if (std::filesystem::is_regular_file(folder, error) && !is_model) return folder;
  std::string nearest = absolute_folder(options.adapter.empty() ? folder : options.adapter);
  if (!options.rules.v1 && Tokenizer::exists(nearest)) return nearest;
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
  const NamedTensors parameters = model<Module>().parameters();
  return info_of(s.current->spec, s.folders(), s.report,
                 [&](const std::string& name) { return parameters.at(name).dtype(); });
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

std::optional<Dim> Pretrained::start_token() const {
  const State& s = state();
  const std::optional<Dim> own = s.current->spec.architecture.start_token;
  if (!own) return std::nullopt;
  return s.generation.size("decoder_start_token_id", *own, 0);
}

GenerateOptions Pretrained::generate_options(Where where) const {
  return generate_options(Decoding::as_stored, where);
}

GenerateOptions Pretrained::generate_options(Decoding decoding, Where where) const {
  const Frame frame("Pretrained::generate_options", where);
  const Settings& generation = state().generation;
  GenerateOptions options = greedy_options_of(generation);
  options.end_tokens = end_tokens();
  options.context_length = context_length();
  options.start_token = start_token();
  if (decoding != Decoding::greedy) options.sampling = sampling_options_of(generation);
  if (decoding == Decoding::as_stored) options.beams = beam_options_of(generation);
  if (decoding == Decoding::sampling && options.sampling.temperature == 0) {
    options.sampling.temperature = 1;
  }
  return options;
}

Tokenizer Pretrained::load_tokenizer(Where where) const {
  const Frame frame("Pretrained::load_tokenizer", where);
  const State& s = state();
  require(!s.folder.empty(), "a model of one's own comes with no tokenizer");
  return Tokenizer::load(tokenizer_folder(for_tokenizer(s.folders(), s.options)));
}

GenerateOptions Pretrained::chat_options(Decoding decoding, const Tokenizer& tokenizer,
                                         Where where) const {
  const Frame frame("Chat", where);
  GenerateOptions options = generate_options(decoding);
  const std::optional<Dim> end = tokenizer.end_token();
  if (end && *end < model().options().vocab && std::ranges::count(options.end_tokens, *end) == 0) {
    options.end_tokens.push_back(*end);
  }
  options.max_tokens = state().generation.size("max_new_tokens", context_length());
  options.max_length = 0;
  return options;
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
    NamedTensors whole;
    for (const NamedTensor& entry : stored.whole) {
      whole.add(
          {entry.name, cast(entry.tensor, parameter_dtype(entry.name, root_dtype(s.options)))});
    }
    rebuilt = build_model(std::move(stored.spec), s.options,
                          fetch_from(with_replaced(model<Module>().parameters(), whole)));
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
