#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "pretrained/peft.hpp"
#include "reel/io.hpp"
#include "reel/modes.hpp"
#include "reel/ops/arithmetic.hpp"
#include "reel/ops/factories.hpp"
#include "reel/ops/joining.hpp"

namespace reel::nn::detail {
namespace {

using Json = nlohmann::json;

/// The adapters of a module's parts as one, whose rank is the sum of theirs: the a's one below
/// the other, and the b's along a diagonal. Its `a` is undefined if no part has one.
LoraLayer joined(const StoredModule& module, const std::map<std::string, LoraLayer>& layers) {
  LoraLayer whole{module.name};
  std::vector<Tensor> a;
  std::vector<Tensor> b;
  const Dim parts = std::ssize(module.parts);
  for (Dim part = 0; part < parts; ++part) {
    const auto found = layers.find(module.parts[part]);
    if (found == layers.end()) continue;
    const LoraLayer& layer = found->second;
    if (a.empty() && layer.scale > 0) whole.scale = layer.scale;
    std::vector<Tensor> blocks(parts, zeros_like(layer.b));
    blocks[part] = layer.b * (layer.scale / whole.scale);
    a.push_back(layer.a);
    b.push_back(concat(blocks, 0));
  }
  if (a.empty()) return whole;
  whole.a = concat(a, 0);
  whole.b = concat(b, 1);
  return whole;
}

/// PEFT declares it an integer.
Json alpha_of(const LoraLayer& layer) {
  const double alpha = layer.scale * static_cast<double>(layer.a.size(0));
  const bool is_whole = alpha < 1e9 && std::abs(alpha - std::round(alpha)) < 1e-12 * alpha;
  return is_whole ? Json(std::lround(alpha)) : Json(alpha);
}

std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }

/// Such as "q_proj" where every module of that name has an adapter, and otherwise whole names.
std::set<std::string> targets_of(const ModelFolder& source, const NamedTensors& tensors) {
  std::set<std::string> partial;
  for (const StoredModule& module : source.modules) {
    if (!tensors.contains(peft_name(module, 'A'))) partial.insert(last_part(module.name));
  }
  std::set<std::string> targets;
  for (const StoredModule& module : source.modules) {
    if (!tensors.contains(peft_name(module, 'A'))) continue;
    const std::string kind = last_part(module.name);
    targets.insert(partial.contains(kind) ? module.name : kind);
  }
  return targets;
}

}  // namespace

void write_adapter(const ModelFolder& source, const Lora& lora, const std::string& folder) {
  const NoGrad no_grad;
  std::map<std::string, LoraLayer> layers;
  for (const LoraLayer& layer : lora.layers()) layers.emplace(layer.name, layer);
  Json config{{"peft_type", "LORA"},
              {"task_type", "CAUSAL_LM"},
              {"base_model_name_or_path", source.path},
              {"bias", "none"},
              {"fan_in_fan_out", source.architecture.family == Family::gpt2},
              {"inference_mode", true},
              {"lora_dropout", lora.dropout()},
              {"rank_pattern", Json::object()},
              {"alpha_pattern", Json::object()}};

  NamedTensors tensors;
  std::vector<LoraLayer> wholes;
  for (const StoredModule& module : source.modules) {
    const LoraLayer whole = joined(module, layers);
    if (!whole.a.defined()) continue;
    tensors.add({peft_name(module, 'A'), whole.a});
    tensors.add({peft_name(module, 'B'), whole.b});
    wholes.push_back(whole);
  }
  // The last is seldom a joined one, so it sets the rule and the others are the exceptions.
  config["r"] = wholes.back().a.size(0);
  config["lora_alpha"] = alpha_of(wholes.back());
  for (const LoraLayer& whole : wholes) {
    const Json rank = whole.a.size(0);
    const Json alpha = alpha_of(whole);
    if (rank != config["r"]) config["rank_pattern"][whole.name] = rank;
    if (alpha != config["lora_alpha"]) config["alpha_pattern"][whole.name] = alpha;
  }
  config["target_modules"] = targets_of(source, tensors);

  make_folder(folder, adapter_config_file);
  save(tensors, file_in(folder, adapter_weights_file), {.metadata = {{"format", "pt"}}});
  write_file(file_in(folder, adapter_config_file),
             config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace reel::nn::detail
