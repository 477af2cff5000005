#include "reel/nn/pretrained.hpp"

#include "layers/checks.hpp"
#include "pretrained/folder.hpp"
#include "pretrained/peft.hpp"
#include "pretrained/weights.hpp"

namespace reel::nn {

using namespace detail;

Pretrained::Pretrained(std::shared_ptr<const ModelFolder> source, LanguageModel model)
    : source_(std::move(source)), model_(std::move(model)) {}

Pretrained Pretrained::load(const std::string& folder, const PretrainedOptions& options,
                            Where where) {
  const Frame frame("Pretrained::load", where);
  auto source = std::make_shared<const ModelFolder>(folder);
  const StoredWeights weights(*source, folder);
  LanguageModelOptions model_options = source->architecture.options;
  model_options.decoder.checkpoint = options.checkpoint;
  const RootOptions root{
      .seed = options.seed, .dtype = options.dtype, .device = options.device, .blank = true};
  LanguageModel model(Scope::root(root), model_options);
  weights.copy_into(model.parameters());
  model.scope().end_blank();
  return {std::move(source), std::move(model)};
}

Dim Pretrained::context_length() const { return source_->architecture.context_length; }

std::vector<Dim> Pretrained::end_tokens() const { return source_->end_tokens; }

GenerateOptions Pretrained::generate_options(Where where) const {
  const Frame frame("Pretrained::generate_options", where);
  GenerateOptions options = generate_options_of(source_->generation);
  options.end_tokens = end_tokens();
  options.context_length = context_length();
  return options;
}

void Pretrained::save(const std::string& folder, const ExportOptions& options, Where where) const {
  const Frame frame("Pretrained::save", where);
  const NamedTensors parameters = model_.parameters();
  require(parameters.matching("*.lora.a").empty(),
          "the model has adapters; merge them first, or call save_adapter");
  require(!has_file(folder, adapter_config_file),
          "'{}' holds an adapter, which transformers would add to the model; use another folder",
          folder);
  const DType dtype = options.dtype.value_or(parameters.begin()->tensor.dtype());
  require(is_floating(dtype), "weights must be floating, not {}", dtype);
  const NamedTensors stored = as_stored(*source_, parameters, dtype);
  make_folder(folder, config_file);
  write_companions(*source_, dtype, folder);
  reel::save(stored, file_in(folder, weights_file), {.metadata = {{"format", "pt"}}});
}

void Pretrained::save_adapter(const Lora& lora, const std::string& folder, Where where) const {
  const Frame frame("Pretrained::save_adapter", where);
  const NamedTensors parameters = model_.parameters();
  require(!lora.parameters().empty(), "the adapters have been merged, so save the model instead");
  for (const NamedTensor& entry : lora.parameters()) {
    require(parameters.contains(entry.name) && parameters.at(entry.name).is(entry.tensor),
            "the adapters were not made on this model()");
  }
  write_adapter(*source_, lora, folder);
}

Lora Pretrained::load_adapter(const std::string& folder, Where where) {
  const Frame frame("Pretrained::load_adapter", where);
  return read_adapter(*source_, model_, folder);
}

}  // namespace reel::nn
