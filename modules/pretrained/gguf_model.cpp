#include "pretrained/gguf_model.hpp"

#include <algorithm>
#include <filesystem>

#include "io/gguf.hpp"
#include "layers/checks.hpp"
#include "layers/tree.hpp"
#include "pretrained/export.hpp"
#include "pretrained/gguf_keys.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/copy.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/indexing.hpp"
#include "reel/ops/views.hpp"
#include "text/files/chat_templates.hpp"
#include "text/files/gguf_tokenizer.hpp"
#include "text/files/side_files.hpp"

namespace reel::nn::detail {
namespace {

/// By the skeleton's modules. Within a layer, a is its attention and f its feed-forward.
constexpr auto gguf_modules = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"tokens", "token_embd"},
    {"positions", "position_embd"},
    {"decoder.final_norm", "output_norm"},
    {"head", "output"},
    {"a.norm", "attn_norm"},
    {"a.attention.query", "attn_q"},
    {"a.attention.query+", "attn_qkv"},
    {"a.attention.key", "attn_k"},
    {"a.attention.value", "attn_v"},
    {"a.attention.output", "attn_output"},
    {"a.attention.query_norm", "attn_q_norm"},
    {"a.attention.key_norm", "attn_k_norm"},
    {"a.output_norm", "post_attention_norm"},
    {"f.norm", "ffn_norm"},
    {"f.feed_forward.gate", "ffn_gate"},
    {"f.feed_forward.gate+", "ffn_up"},
    {"f.feed_forward.up", "ffn_up"},
    {"f.feed_forward.down", "ffn_down"},
    {"f.output_norm", "post_ffw_norm"},
});

/// The values of general.file_type.
constexpr auto gguf_file_types = std::to_array<std::pair<DType, int>>({
    {DType::f32, 0},
    {DType::f16, 1},
    {DType::q4_0, 2},
    {DType::q4_1, 3},
    {DType::q8_0, 7},
    {DType::q5_0, 8},
    {DType::q5_1, 9},
    {DType::q4_k, 15},
    {DType::q5_k, 17},
    {DType::q6_k, 18},
    {DType::bf16, 32},
});

/// Turns a weight into the file's form, or back.
Tensor converted(const ModelSpec& spec, const StoredWeight& weight, const Tensor& values,
                 bool is_for_file) {
  const StackOptions& stack = std::get<LanguageModelOptions>(spec.architecture.skeleton).decoder;
  const std::string_view module = parent_path(weight.parts[0].name);
  if (stack.norm_weights.zero_centered && module.ends_with("norm")) {
    return cast(cast(values, DType::f64) + (is_for_file ? 1 : -1), values.dtype());
  }
  if (!gguf_architecture_of(spec.family).interleaves_heads ||
      !(module.ends_with(".query") || module.ends_with(".key"))) {
    return values;
  }
  // Whole rows move, so the blocks stay as they are.
  const Dim half = stack.head_dim / 2;
  const Tensor rows = reshape(arange(0, values.size(0), values.device()),
                              is_for_file ? Shape{-1, 2, half} : Shape{-1, half, 2});
  return index_select(values, 0, flatten(transpose(rows)));
}

void add_tokenizer_keys(nlohmann::json& keys, const ModelFolders& source,
                        const Tokenizer& tokenizer, Dim vocab, const std::vector<Dim>& end_tokens) {
  using namespace reel::detail;
  keys.update(gguf_tokenizer_keys(TokenizerAccess::pipeline(tokenizer), vocab, end_tokens));
  const ChatTemplates templates = chat_templates_in(source);
  for (const auto& [name, text] : templates) {
    keys[chat_template_key(name)] = text;
    if (name != "default") keys["tokenizer.chat_templates"].push_back(name);
  }
}

}  // namespace

Settings gguf_config(const std::string& path) {
  const reel::detail::GgufHeader header{reel::detail::InputFile(path)};
  GgufModel file{header.settings(), {}};
  for (const auto& tensor : header.contents().tensors) {
    file.shapes[tensor.name] = tensor.shape;
    if (!is_gguf_setting(tensor.name)) continue;
    require(tensor.shape.numel() <= 1 << 16, "'{}' has too many {}", path, tensor.name);
    file.factors[tensor.name] = TensorFile(path).read(tensor.name).to_vector<double>();
  }
  return Settings::of(spec_from_gguf(file, gguf_end_tokens(header)).config.json(), path);
}

std::string gguf_name(const StoredWeight& weight) {
  const std::string& name = weight.parts[0].name;
  std::string module(parent_path(name));
  const std::string ending = name.substr(module.size());
  std::string start;
  if (constexpr std::string_view layers = "decoder.layers."; module.starts_with(layers)) {
    const int sublayer = std::stoi(module.substr(layers.size()));
    start = fmt::format("blk.{}.", sublayer / 2);
    module = (sublayer % 2 == 0 ? "a" : "f") + module.substr(module.find('.', layers.size()));
  }
  if (weight.parts.size() > 1) module += "+";
  const auto* found =
      std::ranges::find(gguf_modules, module, [](const auto& x) { return x.first; });
  require(found != gguf_modules.end(), "GGUF has no name for '{}'", name);
  return fmt::format("{}{}{}", start, found->second, ending);
}

bool is_gguf_setting(const std::string& name) {
  return name == "rope_freqs.weight" || name == "rope_factors_short.weight" ||
         name == "rope_factors_long.weight";
}

Tensor from_gguf(const ModelSpec& spec, const StoredWeight& weight, const Tensor& stored) {
  return converted(spec, weight, stored, false);
}

void write_gguf_model(const std::string& path, const SavedModel& model, const ModelFolders& source,
                      const Tokenizer& tokenizer, const std::vector<Dim>& end_tokens) {
  const ModelSpec& spec = model.spec;
  GgufModel file{Settings::of(nlohmann::json::object(), path), {}};
  for (const StoredWeight& weight : spec.weights) {
    if (weight.tied_to.empty()) file.shapes[gguf_name(weight)] = weight.shape;
  }
  describe_in_gguf(spec, file);
  nlohmann::json keys = file.keys.json();
  add_tokenizer_keys(keys, source, tokenizer, spec.vocab(), end_tokens);

  NamedTensors tensors;
  for (const auto& [name, factors] : file.factors) {
    tensors.add({name, cast(from_values(factors), DType::f32)});
  }
  // The file is named for the dtype with the fewest bits.
  DType narrowest = DType::f32;
  for (const StoredWeight& weight : spec.weights) {
    if (!weight.tied_to.empty()) continue;
    const Tensor values = converted(spec, weight, model.values_of(weight), true);
    if (size_of(values.dtype(), 256) < size_of(narrowest, 256)) narrowest = values.dtype();
    tensors.add({gguf_name(weight), values});
  }
  for (const auto& [dtype, number] : gguf_file_types) {
    if (dtype == narrowest) keys["general.file_type"] = number;
  }
  keys["general.type"] = "model";
  keys["general.name"] = std::filesystem::path(path).stem().string();
  keys["general.quantization_version"] = 2;
  reel::detail::write_gguf(path, keys, tensors);
}

}  // namespace reel::nn::detail
