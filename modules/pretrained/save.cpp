// The ways from a Pretrained to files.
#include <algorithm>
#include <filesystem>

#include "layers/adapter.hpp"
#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "pretrained/gguf_keys.hpp"
#include "pretrained/gguf_model.hpp"
#include "pretrained/peft.hpp"
#include "pretrained/state.hpp"
#include "reel/ops/copy.hpp"

namespace reel::nn {

using namespace detail;

namespace {

/// Whether the model in `folder` has these weights, but for rounding.
bool holds_weights_of(const std::string& folder, const BuiltModel& built) {
  try {
    const ModelSpec spec = ModelSpec::read(
        {folder, ""}, {.rules = {.v1 = built.spec.v1_rules}, .head = built.spec.architecture.head});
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

}  // namespace

ModelFolders Pretrained::State::export_source() const {
  ModelFolders source = for_tokenizer(folders(), options);
  if (!folders_with_tokenizer_files.contains(source.adapter)) source.adapter.clear();
  return source;
}

Export Pretrained::State::plan_model(const std::string& to,
                                     const std::optional<Tokenizer>& tokenizer) const {
  return Export::of_model(to, export_source(), current->spec, tokenizer);
}

Export Pretrained::State::plan_adapter(const std::string& to) const {
  Export plan = Export::of_adapter(to, export_source(), current->spec);
  std::error_code error;
  require(
      !holds_model(to) || std::filesystem::equivalent(to, folder, error) ||
          holds_weights_of(to, base()),
      "'{}' holds another model, which transformers would add the adapter to; use another folder",
      to);
  return plan;
}

SavedModel Pretrained::State::to_save(std::optional<DType> dtype, bool narrows_all) const {
  const Module& model = current->skeleton.module();
  const std::optional<Lora>* own = Lora::held_by(model);
  require(own != nullptr || !has_adapters(model),
          "the model has adapters; merge them first, or call save_adapter");
  const NamedTensors parameters = with_replaced(model.parameters(), {});
  const bool is_mixed = std::ranges::any_of(parameters, [&](const NamedTensor& entry) {
    return is_quantized(entry.tensor.dtype()) ||
           (is_storage_only(entry.tensor.dtype()) && entry.tensor.dtype() != options.dtype);
  });
  const DType usual = is_mixed || is_quantized(options.dtype) ? DType::f32 : options.dtype;
  const DType wanted = dtype.value_or(usual);
  require(is_quantized(wanted) || torch_name(wanted) != nullptr,
          "weights are saved as floating, in f32, f64, bf16, f16 or a quantized dtype, not {}",
          wanted);

  const ModelSpec& now = current->spec;
  const bool unties = own != nullptr && (*own)->parameters().contains("head.lora.a");
  SavedModel saved{now.with_table(now.vocab(), now.is_tied() && !unties),
                   narrows_all && !is_quantized(wanted) ? wanted : DType::f32};
  const std::map<std::string, DType> mix = weight_mix(saved.spec.layer_weights(), wanted);
  for (const StoredWeight& weight : saved.spec.weights) {
    // The parts of a fused weight are stored as one.
    std::optional<DType> widest;
    for (const WeightPart& part : weight.parts) {
      DType its = mix.contains(part.name) ? mix.at(part.name) : saved.dtype;
      if (is_mixed && !dtype && own == nullptr) its = parameters.at(part.name).dtype();
      widest = wider_of(widest.value_or(its), its);
    }
    for (const WeightPart& part : weight.parts) saved.dtypes[part.name] = *widest;
  }
  const auto dtype_of = [&](const std::string& name) { return saved.dtypes.at(name); };
  saved.parameters =
      own != nullptr ? with_replaced(parameters, (*own)->merged_weights(dtype_of)) : parameters;
  return saved;
}

void Pretrained::save(const std::string& folder, const ExportOptions& options, Where where) const {
  const Frame frame("Pretrained::save", where);
  const State& s = state();
  const SavedModel saved = s.to_save(options.dtype, true);
  Export plan = s.plan_model(folder, options.tokenizer);
  NamedTensors stored = as_stored(saved);
  for (const NamedTensor& entry : s.idle) stored.add({entry.name, cast(entry.tensor, saved.dtype)});
  plan.commit(stored, exported_config(saved.spec.config, saved.dtype));
}

void Pretrained::save_gguf(const std::string& path, const ExportOptions& options,
                           Where where) const {
  const Frame frame("Pretrained::save_gguf", where);
  const State& s = state();
  require(options.dtype.value_or(s.options.dtype) != DType::f64,
          "llama.cpp does not run f64; choose another dtype");
  gguf_architecture_of(s.current->spec.family);
  require(options.tokenizer || !s.folder.empty(),
          "GGUF needs a tokenizer, and the model came with none");
  write_gguf_model(path, s.to_save(options.dtype, false), s.export_source(),
                   options.tokenizer ? *options.tokenizer : load_tokenizer(), end_tokens());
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

}  // namespace reel::nn
