#include "pretrained/spec.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/gguf.hpp"
#include "layers/checks.hpp"
#include "pretrained/generation_config.hpp"
#include "pretrained/gguf_model.hpp"
#include "pretrained/heads.hpp"
#include "reel/autograd.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"
#include "reel/ops/views.hpp"

namespace reel::nn::detail {
namespace {

void refuse_what_no_family_has(const Settings& config) {
  config.expect_off(
      {"quantization_config", "pruned_heads", "per_layer_config", "configuration_files"});
}

void refuse_other_heads(const Settings& config) {
  config.expect_supported(config.flag("is_causal", true), "is_causal");
  for (const std::string& name : config.texts("architectures")) {
    config.expect(!name.ends_with("Classification") && !name.ends_with("QuestionAnswering"),
                  "architectures", "whose head is not a language model's");
  }
}

/// The config with the family's defaults, and with each key under its own name.
Settings completed(const Settings& config, const Family& family, bool v1_rules) {
  nlohmann::json json = nlohmann::json::parse(family.defaults);
  if (v1_rules) json.erase("eos_token_id");
  for (const auto& item : config.json().items()) {
    // Null means "none" for sizes that may be absent, but an activation cannot be.
    const bool keeps_default = item.value().is_null() && json[item.key()].is_string();
    if (!keeps_default) json[item.key()] = item.value();
  }
  if (v1_rules) {
    json.erase("pad_token_id");
  } else {
    const nlohmann::json aliases = nlohmann::json::parse(family.aliases);
    for (const auto& alias : aliases.items()) {
      if (config.has(alias.key())) json[alias.value().get<std::string>()] = config.at(alias.key());
    }
  }
  return Settings::of(std::move(json), config.path());
}

/// The skeleton over parameters that all repeat one element, which gives their names and shapes.
Skeleton outline_of(const SkeletonOptions& skeleton, float& element) {
  const Tensor zero = wrap(&element, {});
  const auto repeat = [zero](const std::string& /*path*/, const Shape& shape) {
    return expand(zero, shape);
  };
  return {Scope::root({.blank = true, .source = repeat}), skeleton, false};
}

std::vector<StoredWeight> stored_weights(const std::vector<StoredModule>& modules,
                                         const NamedTensors& parameters) {
  std::map<std::string, std::string> first_names;
  for (const NamedTensor& entry : parameters) {
    for (const std::string& alias : entry.aliases) first_names[alias] = entry.name;
  }
  std::map<std::string, std::string> stored_names;
  std::vector<StoredWeight> weights;
  for (const StoredModule& module : modules) {
    for (const char* suffix : {"", ".weight", ".bias"}) {
      const std::string first = module.parts[0] + suffix;
      if (!parameters.contains(first)) continue;
      StoredWeight weight{module.name + suffix, module.name, module.layout,
                          parameters.at(first).shape()};
      Dim outputs = 0;
      for (const std::string& part : module.parts) {
        const Dim start = std::exchange(outputs, outputs + parameters.at(part + suffix).size(0));
        weight.parts.push_back({part + suffix, start, outputs});
      }
      weight.shape[0] = outputs;
      if (weight.shape.size() == 1) weight.layout = WeightLayout::plain;
      if (weight.layout == WeightLayout::transposed) weight.shape = {weight.shape[1], outputs};
      if (first_names.contains(first)) weight.tied_to = stored_names.at(first_names[first]);
      if (weight.shape.size() == 1) weight.alias = module.bias_alias;
      stored_names[first] = weight.name;
      weights.push_back(std::move(weight));
    }
  }
  return weights;
}

bool is_token_table(const StoredWeight& weight) { return weight.parts[0].name == "tokens.weight"; }

}  // namespace

Tensor StoredWeight::stacked(const NamedTensors& parameters, DType dtype) const {
  std::vector<Tensor> pieces;
  pieces.reserve(parts.size());
  for (const WeightPart& part : parts)
    pieces.push_back(cast(detach(parameters.at(part.name)), dtype));
  return pieces.size() == 1 ? pieces[0] : concat(pieces, 0);
}

Tensor StoredWeight::joined(const NamedTensors& parameters) const {
  const DType own = parameters.at(parts[0].name).dtype();
  const Tensor whole = stacked(parameters, is_quantized(own) ? DType::f32 : own);
  return layout == WeightLayout::transposed ? transpose(whole) : whole;
}

Tensor StoredWeight::part_of(const Tensor& values, const WeightPart& part) const {
  return slice(layout == WeightLayout::transposed ? transpose(values) : values, 0, part.start,
               part.stop);
}

ModelSpec::ModelSpec(const Settings& config, bool v1_rules, SentenceFolder sentence)
    : config(config), v1_rules(v1_rules), sentence(std::move(sentence)) {
  const Family& row = family_of(config);
  refuse_what_no_family_has(config);
  if (row.class_stem.empty()) refuse_other_heads(config);
  const Settings whole = completed(config, row, v1_rules);
  family = row.model_type;
  architecture = row.read(whole);
  if (architecture.head && architecture.reads_text) {
    use_sentence_folder(architecture, this->sentence, config);
  }
  if (v1_rules) architecture.context_length = architecture.trained_length;
  end_tokens = end_tokens_of(whole);
  float element = 0;
  const Skeleton outline = outline_of(architecture.skeleton, element);
  architecture.skeleton = outline.options();
  weights = stored_weights(architecture.modules, outline.module().parameters());
}

ModelSpec ModelSpec::read(const ModelFolders& folders, const PretrainedOptions& options) {
  const bool is_gguf = reel::detail::is_gguf_file(folders.model);
  if (!is_gguf) require_config(folders.model);
  const Settings config =
      is_gguf ? gguf_config(folders.model) : Settings::read(file_in(folders.model, config_file));
  const bool has_adapter = !folders.adapter.empty();
  const Family& row =
      family_of(config, options.head || (has_adapter && adapter_head(folders.adapter, {})));
  if (row.class_stem.empty()) {
    require(!options.head, "'{}' holds a {} model, which has no head but a language model's",
            folders.model, row.model_type);
    ModelSpec spec(config, options.rules.v1);
    spec.is_gguf = is_gguf;
    // An adapter for speech brings the language and the task that it was trained for.
    if (has_adapter && !spec.architecture.reads_text &&
        folder_has(folders.adapter, generation_file)) {
      spec.architecture.files[generation_file] =
          file_bytes(file_in(folders.adapter, generation_file));
    }
    return spec;
  }
  SentenceFolder sentence = read_sentence_folder(
      has_adapter && folder_has(folders.adapter, modules_file) ? folders.adapter : folders.model);
  const bool is_embedder = sentence.embeds() && sentence.folder == folders.model;
  const std::optional<Head> stored = is_embedder ? Head() : head_in(config);
  std::optional<Head> head = has_adapter ? adapter_head(folders.adapter, stored) : std::nullopt;
  if (!head) head = stored;
  if (options.head) head = chosen_head(*options.head, head);

  const bool is_new = head && !(stored && same_outputs(*stored, *head));
  // A cross-encoder's own files describe the head that it had.
  if (is_new && !sentence.embeds() && !sentence.files.empty()) sentence = {};
  ModelSpec spec(head ? with_head(config, row, *head) : config, options.rules.v1,
                 std::move(sentence));
  spec.has_new_head = is_new;
  return spec;
}

ModelSpec ModelSpec::with_table(Dim vocab, bool tie) const {
  if (vocab == this->vocab() && tie == is_tied()) return *this;
  nlohmann::json json = config.json();
  json["vocab_size"] = static_cast<std::uint64_t>(vocab);
  if (tie != is_tied()) json["tie_word_embeddings"] = tie;
  return {Settings::of(std::move(json), config.path()), v1_rules, sentence};
}

std::string ModelSpec::full_name(const std::string& name) const {
  if (name.ends_with("LayerNorm.gamma") || name.ends_with("LayerNorm.beta")) {
    return full_name(name.substr(0, name.rfind('.')) +
                     (name.ends_with("beta") ? ".bias" : ".weight"));
  }
  if (name.starts_with(architecture.backbone)) {
    return architecture.is_bare ? name.substr(architecture.backbone.size()) : name;
  }
  if (architecture.is_bare) return name;
  // A head's modules come last.
  for (auto module = architecture.modules.rbegin();
       !module->name.starts_with(architecture.backbone); ++module) {
    if (name.starts_with(module->name + ".") || name == module->bias_alias) return name;
  }
  return architecture.backbone + name;
}

bool ModelSpec::is_tied() const {
  return std::any_of(weights.begin(), weights.end(),
                     [](const StoredWeight& weight) { return !weight.tied_to.empty(); });
}

std::vector<LayerWeight> ModelSpec::layer_weights() const {
  std::vector<LayerWeight> matrices;
  for (const StoredWeight& weight : weights) {
    if (weight.shape.size() != 2 || !weight.tied_to.empty()) continue;
    for (const WeightPart& part : weight.parts) {
      matrices.push_back({part.name, weight.row_length(), !weight.is_linear()});
    }
  }
  return matrices;
}

bool ModelSpec::is_of_a_head(const std::string& name) const {
  return std::any_of(
      architecture.heads.begin(), architecture.heads.end(), [&](const std::string& start) {
        return name.starts_with(start) || name.starts_with(architecture.backbone + start);
      });
}

bool ModelSpec::is_idle(const std::string& name) const {
  const auto is_named = [&](const std::string& idle) { return name == full_name(idle); };
  return (architecture.is_bare && name.starts_with("pooler.") && is_of_a_head(name)) ||
         std::ranges::any_of(architecture.idle, is_named);
}

StoredWeight ModelSpec::as_loaded(StoredWeight weight) const {
  for (const auto& [stored, loaded] : architecture.renamed) {
    if (const std::size_t at = weight.module.find(stored); at != std::string::npos) {
      weight.module.replace(at, stored.size(), loaded);
      weight.name.replace(at, stored.size(), loaded);
    }
  }
  return weight;
}

bool ModelSpec::has_tokens() const { return std::ranges::any_of(weights, is_token_table); }

const StoredWeight& ModelSpec::token_table() const {
  return *std::ranges::find_if(weights, is_token_table);
}

}  // namespace reel::nn::detail
