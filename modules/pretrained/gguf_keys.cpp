#include "pretrained/gguf_keys.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sstream>

#include "layers/checks.hpp"
#include "pretrained/fitting.hpp"
#include "pretrained/llama_like.hpp"
#include "pretrained/traits.hpp"

namespace reel::nn::detail {
namespace {

constexpr const char* window_key = "attention.sliding_window";
constexpr const char* original_context_key = "rope.scaling.original_context_length";
constexpr const char* rope_gain_key = "rope.scaling.attn_factor";
constexpr const char* rope_factors = "rope_freqs.weight";
constexpr const char* short_rope_factors = "rope_factors_short.weight";
constexpr const char* long_rope_factors = "rope_factors_long.weight";

void complete_llama(LanguageModelOptions& /*model*/, const Settings& /*keys*/) {}

void complete_smollm3(LanguageModelOptions& model, const Settings& /*keys*/) {
  for (Dim layer = 1; layer <= model.decoder.depth; ++layer) {
    model.decoder.per_layer.push_back({.rotary = layer % 4 != 0});
  }
}

void complete_phi3(LanguageModelOptions& model, const Settings& keys) {
  model.decoder.window = keys.size(window_key, 0, 0);
}

void complete_gpt2(LanguageModelOptions& model, const Settings& keys) {
  StackOptions& stack = model.decoder;
  model.max_length = keys.size("context_length", 0);
  stack.positions = Positions::none;
  stack.rotary_dims = 0;
  stack.activation = Activation::gelu_tanh;
  stack.glu = false;
  stack.norm = Norm::layer;
  stack.norm_eps = keys.number("attention.layer_norm_epsilon", 1e-5);
}

/// Only the largest Gemma, which has `largest_depth` layers, scales its scores by dim / heads.
void complete_gemma(LanguageModelOptions& model, const Settings& keys, Dim window, Dim period,
                    Dim largest_depth) {
  StackOptions& stack = model.decoder;
  model.embedding_scale = std::sqrt(stack.dim);
  stack.activation = Activation::gelu_tanh;
  stack.norm_position = NormPosition::sandwich;
  stack.norm_weights.zero_centered = true;
  const Dim width = stack.depth == largest_depth ? stack.dim / stack.heads : stack.head_dim;
  stack.scores.scale = 1 / std::sqrt(width);
  const char* pattern = "attention.sliding_window_pattern";
  require(!keys.is_null(pattern), "'{}' has a list as its {}, which reel does not support",
          keys.path(), pattern);
  for (Dim layer = 1; layer <= stack.depth; ++layer) {
    stack.windows.push_back(
        layer % keys.size(pattern, period) != 0 ? keys.size(window_key, window, 0) : 0);
  }
}

void complete_gemma2(LanguageModelOptions& model, const Settings& keys) {
  complete_gemma(model, keys, 4096, 2, 46);
  model.logit_soft_cap = keys.number("final_logit_softcapping", 30);
  model.decoder.scores.soft_cap = keys.number("attn_logit_softcapping", 50);
}

void complete_gemma3(LanguageModelOptions& model, const Settings& keys) {
  complete_gemma(model, keys, 0, 6, 62);
  model.logit_soft_cap = keys.number("final_logit_softcapping", 0);
  for (const Dim window : model.decoder.windows) {
    AttentionOverrides& layer = model.decoder.per_layer.emplace_back();
    if (window == 0) continue;
    layer.rotary_base = keys.number("rope.freq_base_swa", 1e4);
    layer.rotary_scaling = RotaryScaling();
  }
}

constexpr auto gguf_architectures = std::to_array<GgufArchitecture>({
    {.name = "llama",
     .families = " llama mistral ministral ",
     .complete = complete_llama,
     .interleaves_heads = true,
     .has_rope_factors = true},
    {.name = "gpt2", .families = " gpt2 ", .complete = complete_gpt2},
    {.name = "qwen2", .families = " qwen2 ", .complete = complete_llama},
    {.name = "qwen3", .families = " qwen3 ", .complete = complete_llama},
    {.name = "gemma2", .families = " gemma2 ", .complete = complete_gemma2, .has_windows = true},
    {.name = "gemma3",
     .families = " gemma3_text ",
     .complete = complete_gemma3,
     .has_windows = true},
    {.name = "phi3",
     .families = " phi3 ",
     .complete = complete_phi3,
     .has_windows = true,
     .has_rope_factors = true},
    {.name = "smollm3",
     .families = " smollm3 ",
     .complete = complete_smollm3,
     .interleaves_heads = true},
});

const GgufArchitecture& architecture_named_in(const Settings& keys) {
  const char* key = "general.architecture";
  keys.require_keys({key});
  std::string known;
  for (const GgufArchitecture& row : gguf_architectures) {
    if (row.name == keys.text(key)) return row;
    known.append(known.empty() ? "" : ", ").append(row.name);
  }
  keys.unsupported(key, known);
}

/// The keys that start with the architecture's name, without that.
Settings own_keys(const Settings& all, std::string_view architecture) {
  nlohmann::json own = nlohmann::json::object();
  const std::string prefix = std::string(architecture) + ".";
  for (const auto& item : all.json().items()) {
    if (item.key().starts_with(prefix)) own[item.key().substr(prefix.size())] = item.value();
  }
  return Settings::of(std::move(own), all.path());
}

double yarn_gain(double factor) { return 1 + 0.1 * std::log(std::max(factor, 1.0)); }

RotaryScaling scaling_from_gguf(const GgufModel& file, const Settings& keys) {
  const Dim context = keys.size("context_length", 0);
  const Dim original = keys.size(original_context_key, context);
  const double gain = keys.number(rope_gain_key, 1);
  const bool has_one = file.factors.contains(rope_factors);
  if (has_one ||
      (file.factors.contains(short_rope_factors) && file.factors.contains(long_rope_factors))) {
    return {.original_length = has_one ? context : original,
            .rule = RotaryRule::long_rope,
            .attention_factor = gain,
            .short_factors = file.factors.at(has_one ? rope_factors : short_rope_factors),
            .long_factors = file.factors.at(has_one ? rope_factors : long_rope_factors)};
  }
  const char* key = "rope.scaling.type";
  const std::string type = keys.text(key, "linear");
  const double stated = keys.number("rope.scaling.factor", keys.number("rope.scale_linear", 0));
  const double factor = stated == 0 || type == "none" ? 1 : stated;
  if (type == "none" || type == "linear") return {.factor = factor};
  keys.expect_supported(type == "yarn", key);
  return {.factor = factor,
          .original_length = original,
          .low_turns = keys.number("rope.scaling.yarn_beta_slow", 1),
          .high_turns = keys.number("rope.scaling.yarn_beta_fast", 32),
          .rule = RotaryRule::yarn,
          .attention_factor = gain * yarn_gain(factor)};
}

LanguageModelOptions options_from_gguf(const GgufModel& file, const Settings& keys,
                                       const GgufArchitecture& architecture) {
  keys.require_keys({"block_count", "context_length", "embedding_length", "feed_forward_length",
                     "attention.head_count"});
  keys.expect_off({"expert_count", "attention.max_alibi_bias", "attention.scale",
                   "rope.scaling.alpha", "rope.scaling.yarn_log_multiplier",
                   "rope.scaling.yarn_attn_factor", "rope.scaling.yarn_ext_factor"});
  keys.expect_supported(keys.flag("attention.causal", true), "attention.causal");
  const auto has = [&](const char* name) { return file.shapes.contains(name); };
  const auto table = file.shapes.find("token_embd.weight");
  require(table != file.shapes.end() && table->second.size() == 2,
          "'{}' has no matrix token_embd.weight", keys.path());

  const Dim dim = keys.size("embedding_length", 0);
  const Dim heads = keys.size("attention.head_count", 0);
  const Dim head_dim = keys.size("attention.key_length", dim / heads);
  LanguageModelOptions model{.vocab = table->second[0], .tie = !has("output.weight")};
  StackOptions& stack = model.decoder;
  stack.dim = dim;
  stack.depth = depth_of(keys, "block_count");
  stack.heads = heads;
  stack.head_dim = head_dim;
  stack.value_head_dim = keys.size("attention.value_length", head_dim);
  stack.kv_heads = keys.size("attention.head_count_kv", heads);
  stack.attention_bias = has("blk.0.attn_q.bias") || has("blk.0.attn_qkv.bias");
  stack.attention_output_bias = has("blk.0.attn_output.bias");
  stack.qk_norm = has("blk.0.attn_q_norm.weight");
  stack.positions = Positions::rotary;
  stack.rotary_dims = keys.size("rope.dimension_count", head_dim);
  stack.rotary_base = keys.number("rope.freq_base", 1e4);
  stack.rotary_scaling = scaling_from_gguf(file, keys);
  stack.ff_dim = keys.size("feed_forward_length", 0);
  stack.activation = Activation::silu;
  stack.glu = true;
  stack.ff_bias = has("blk.0.ffn_up.bias");
  stack.norm = Norm::rms;
  stack.norm_eps = keys.number("attention.layer_norm_rms_epsilon", 1e-5);
  architecture.complete(model, keys);
  stack = resolved(stack, true);
  return model;
}

/// What Llama 3's rule divides each pair's frequency by.
std::vector<double> llama3_factors(const RotaryScaling& s, Dim dims, double base) {
  std::vector<double> factors;
  for (Dim pair = 0; pair < dims / 2; ++pair) {
    const double frequency =
        std::pow(base, -2 * static_cast<double>(pair) / static_cast<double>(dims));
    const double turns =
        frequency * static_cast<double>(s.original_length) / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - s.low_turns) / (s.high_turns - s.low_turns), 0.0, 1.0);
    factors.push_back(1 / (kept + (1 - kept) / s.factor));
  }
  return factors;
}

void describe_scaling(const AttentionSettings& layer, Dim dims, nlohmann::json& keys,
                      GgufModel& file) {
  const RotaryScaling& s = layer.rotary_scaling;
  if (s == RotaryScaling()) return;
  require(s.rule != RotaryRule::dynamic && s.truncate,
          "GGUF has no dynamic RoPE scaling, and no YaRN without truncation");
  if (s.rule == RotaryRule::linear && s.original_length > 0) {
    file.factors[rope_factors] = llama3_factors(s, dims, layer.rotary_base);
  } else if (s.rule == RotaryRule::long_rope) {
    const bool is_one = s.short_factors == s.long_factors;
    file.factors[is_one ? rope_factors : short_rope_factors] = s.short_factors;
    if (!is_one) file.factors[long_rope_factors] = s.long_factors;
    if (!is_one) keys["rope.scaling.type"] = "longrope";
    keys[original_context_key] = s.original_length;
    keys[rope_gain_key] = s.attention_factor;
  } else {
    keys["rope.scaling.type"] = s.rule == RotaryRule::yarn ? "yarn" : "linear";
    keys["rope.scaling.factor"] = s.factor;
  }
  if (s.rule != RotaryRule::yarn) return;
  require(s.low_turns == 1 && s.high_turns == 32, "GGUF's YaRN has the betas 1 and 32");
  keys[original_context_key] = s.original_length;
  keys[rope_gain_key] = s.attention_factor / yarn_gain(s.factor);
}

}  // namespace

const GgufArchitecture& gguf_architecture_of(const std::string& family) {
  for (const GgufArchitecture& row : gguf_architectures) {
    if (row.families.find(" " + family + " ") != std::string_view::npos) return row;
  }
  refuse("reel writes GGUF only for decoders; save a {} model as a folder, which may be quantized",
         family);
}

ModelSpec spec_from_gguf(const GgufModel& file, const std::vector<Dim>& end_tokens) {
  file.keys.expect(file.keys.size("split.count", 1, 0) <= 1, "split.count",
                   "so it is one part of a model; join them with llama-gguf-split --merge");
  file.keys.expect_supported(file.keys.text("general.type", "model") == "model", "general.type");
  const GgufArchitecture& architecture = architecture_named_in(file.keys);
  const Settings keys = own_keys(file.keys, architecture.name);
  std::string refusal;
  std::istringstream families{std::string(architecture.families)};
  for (std::string family; families >> family;) {
    try {
      return fitting_spec(options_from_gguf(file, keys, architecture),
                          {family, keys.size("context_length", 0), end_tokens});
    } catch (const Error& error) {
      if (refusal.empty()) refusal = error.reason();
    }
  }
  if (refusal.starts_with("'" + keys.path())) fail(refusal);
  refuse("'{}' has keys that reel cannot follow: {}", keys.path(), refusal);
}

void describe_in_gguf(const ModelSpec& spec, GgufModel& file) {
  const GgufArchitecture& architecture = gguf_architecture_of(spec.family);
  LanguageModelOptions model = std::get<LanguageModelOptions>(spec.architecture.skeleton);
  StackOptions& stack = model.decoder;
  const AttentionSettings global = layer_of_kind(stack, false);
  const AttentionSettings local = layer_of_kind(stack, true);
  Dim context = global.rotary_scaling.rule == RotaryRule::yarn ? spec.architecture.context_length
                                                               : spec.architecture.trained_length;
  if (local.window > 0 && !architecture.has_windows) {
    // Within its length, a window changes nothing.
    context = std::min(context, local.window);
    stack.window = 0;
    stack.windows.clear();
  }
  nlohmann::json keys{{"block_count", stack.depth},
                      {"context_length", context},
                      {"embedding_length", stack.dim},
                      {"feed_forward_length", stack.ff_dim},
                      {"vocab_size", model.vocab},
                      {"attention.head_count", stack.heads},
                      {"attention.head_count_kv", stack.kv_heads},
                      {"attention.key_length", stack.head_dim},
                      {"attention.value_length", stack.value_head_dim},
                      {stack.norm == Norm::rms ? "attention.layer_norm_rms_epsilon"
                                               : "attention.layer_norm_epsilon",
                       stack.norm_eps}};
  if (stack.positions == Positions::rotary) {
    keys["rope.dimension_count"] = stack.rotary_dims;
    keys["rope.freq_base"] = global.rotary_base;
    if (local.rotary_base != global.rotary_base) keys["rope.freq_base_swa"] = local.rotary_base;
    describe_scaling(global, stack.rotary_dims, keys, file);
  }
  require(file.factors.empty() || architecture.has_rope_factors,
          "llama.cpp's {} has no RoPE scaling of this kind", architecture.name);
  if (architecture.has_windows) keys[window_key] = local.window;
  if (model.logit_soft_cap > 0) keys["final_logit_softcapping"] = model.logit_soft_cap;
  if (stack.scores.soft_cap > 0) keys["attn_logit_softcapping"] = stack.scores.soft_cap;

  const Settings own = Settings::of(keys, file.keys.path());
  const LanguageModelOptions theirs = options_from_gguf(file, own, architecture);
  // The same scaling may come back in another form.
  const RotaryScaling read_back = scaling_from_gguf(file, own);
  if (stack.rotary_scaling == global.rotary_scaling) stack.rotary_scaling = read_back;
  for (AttentionOverrides& layer : stack.per_layer) {
    if (layer.rotary_scaling == global.rotary_scaling) layer.rotary_scaling = read_back;
  }
  const std::vector<Trait> ours = traits_of(model);
  for (const Trait& trait : traits_of(theirs)) {
    const auto found = std::ranges::find(ours, trait.option, &Trait::option);
    if (found == ours.end() || found->value == trait.value) continue;
    refuse("llama.cpp's {} has {} = {:.200}, and the model {:.200}; save it as a folder",
           architecture.name, trait.option, trait.value, found->value);
  }

  nlohmann::json all{{"general.architecture", architecture.name}};
  for (const auto& item : keys.items()) {
    all[fmt::format("{}.{}", architecture.name, item.key())] = item.value();
  }
  file.keys = Settings::of(std::move(all), file.keys.path());
}

}  // namespace reel::nn::detail
